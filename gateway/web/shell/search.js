/** Search across sessions. The hits take the list's place, and stay while you step through them. */

import { arrange, h } from "../dom.js";
import { titleOf } from "./labels.js";
import { Paged } from "./paged.js";
import { href } from "../route.js";

/** @typedef {import("/client/types.js").Hit} Hit */

const TYPING_MS = 180;
const LEAD = 40;

/**
 * The snippet with its matches marked, cut to start near the first match so that a narrow column shows it.
 * @param {Hit} hit
 */
function highlight({ snippet, matches }) {
  const points = [...snippet]; // The match ranges count code points, not UTF-16 units.
  let at = Math.max(0, (matches[0]?.[0] ?? 0) - LEAD);
  /** @type {(Node | string)[]} */
  const parts = at ? ["…"] : [];
  for (const [start = 0, end = 0] of matches) {
    if (end <= at) continue;
    parts.push(points.slice(at, start).join(""), h("mark", null, points.slice(Math.max(at, start), end).join("")));
    at = end;
  }
  return [...parts, points.slice(at).join("")];
}

/** @param {Hit} hit */
function hitLink(hit) {
  return h(
    "a",
    { class: "hit", href: href({ session: hit.sessionId, message: hit.messageId }) },
    h("strong", { class: "clip", dir: "auto" }, titleOf(hit)),
    h("span", { dir: "auto" }, highlight(hit)),
  );
}

export class Search {
  input = h("input", { type: "search", "aria-label": "Search all sessions", placeholder: "Search", maxlength: 1000 });
  element = h("section", { class: "side-scroll", "aria-label": "Search results", hidden: true });
  #note = h("p", { class: "side-note", role: "status" });
  /** @type {Map<string, HTMLAnchorElement>} */
  #links = new Map();
  /** @type {Paged<Hit> | null} */
  #hits = null;
  #timer = 0;
  #client;
  #list;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {HTMLElement} list What the hits stand in for.
   */
  constructor(client, list) {
    this.#client = client;
    this.#list = list;
    this.input.addEventListener("input", () => {
      clearTimeout(this.#timer);
      this.#timer = window.setTimeout(() => this.#search(), TYPING_MS);
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Enter") this.#search();
      if (event.key === "Escape" && this.input.value) {
        event.preventDefault();
        this.clear();
      }
    });
  }

  clear() {
    this.input.value = "";
    this.#search();
  }

  /** @param {string} sessionId */
  removed(sessionId) {
    this.#hits?.edit((hits) => hits.filter((hit) => hit.sessionId !== sessionId));
  }

  refresh() {
    void this.#hits?.reload();
  }

  markCurrent() {
    for (const link of this.#links.values()) link.ariaCurrent = link.hash === location.hash ? "page" : "false";
  }

  #search() {
    clearTimeout(this.#timer);
    this.#hits?.close();
    this.#hits = null;
    const query = this.input.value.trim();
    this.element.hidden = !query;
    this.#list.hidden = !!query;
    this.#note.textContent = "Searching…";
    this.element.replaceChildren(this.#note);
    if (!query) return;
    /** @type {Paged<Hit>} */
    const hits = new Paged(
      (cursor) => this.#client.call("session.search", { query, cursor }),
      () => this.#draw(hits),
    );
    this.#hits = hits;
    void hits.reload();
  }

  /** @param {Paged<Hit>} hits */
  #draw({ items, pending, loaded, moreButton }) {
    if (!loaded) return;
    const keyed = items.map((hit) => {
      const key = JSON.stringify(hit);
      return /** @type {const} */ ([key, this.#links.get(key) ?? hitLink(hit)]);
    });
    this.#links = new Map(keyed);
    const none = items.length ? "" : "No matches. Search looks for whole words.";
    this.#note.textContent = pending ? `Indexing: ${pending.toLocaleString()} to go. More may turn up.` : none;
    arrange(this.element, [this.#note, ...this.#links.values(), moreButton]);
    this.markCurrent();
  }
}
