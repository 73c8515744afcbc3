/** What one search found: each session with its best hit, and its other hits on request. */

import { arrange, h } from "../../dom.js";
import { reasonOf } from "../../errors.js";
import { Paged } from "../../paged.js";
import { Kept } from "../../redraw.js";
import { findHits, leadingHit, otherHit } from "./hits.js";

/** @import { Hit } from "/client/types.js" */
/**
 * @typedef {object} Extent How far the reader has unfolded the results.
 * @property {number} added The sessions that "Show more" added.
 * @property {[string, number][]} open Each session whose other hits show, with what "Show more" added to those.
 */

const SESSIONS = 20;
const HITS = 10;

export class SearchResults {
  /** @type {string | null} */
  error = null;
  /** The hits of each session that is unfolded. @type {Map<string, Paged<Hit>>} */
  #open = new Map();
  /** @type {Kept<HTMLElement>} */
  #elements = new Kept();
  #client;
  #onChange;
  #sessions;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {import("./hits.js").Params} params
   * @param {() => void} onChange
   */
  constructor(client, params, onChange) {
    this.#client = client;
    this.params = params;
    this.#onChange = onChange;
    /** @type {Paged<Hit>} */
    this.#sessions = new Paged(
      async (cursor) => {
        const page = await findHits(client, { ...params, group: true, order: "relevance", limit: SESSIONS, cursor });
        this.error = null;
        return page;
      },
      {
        step: SESSIONS,
        polls: true,
        onChange,
        // A session can come twice, if its matches are edited between pages.
        visible: (hits) => [...Map.groupBy(hits, (hit) => hit.sessionId).values()].flatMap((same) => same.slice(0, 1)),
        onError: (error) => {
          this.error = reasonOf(error);
          onChange();
        },
      },
    );
    void this.#sessions.reload();
    if (params.sessionId) this.#unfold(params.sessionId);
  }

  /** Whether there is an answer to show, if only a first page. */
  get ready() {
    return this.#sessions.loaded || this.error !== null;
  }

  get loading() {
    return this.#lists.some((list) => list.loading);
  }

  /** @returns {Extent} */
  get extent() {
    return { added: this.#sessions.added, open: [...this.#open].map(([sessionId, hits]) => [sessionId, hits.added]) };
  }

  set extent({ added, open }) {
    this.#sessions.added = added;
    const wanted = new Map(open);
    for (const sessionId of this.#open.keys()) if (!wanted.has(sessionId)) this.#fold(sessionId);
    for (const [sessionId, count] of wanted) this.#unfold(sessionId).added = count;
  }

  /** What to say above the hits. */
  get note() {
    const { pending, shown, more, loading } = this.#sessions;
    if (this.error !== null) return `The search failed: ${this.error}`;
    if (pending) return `Indexing: ${pending.toLocaleString()} to go. More may turn up.`;
    if (!shown.length) return loading && more.length ? "Searching…" : "No matches";
    return `${more.length ? "The first " : ""}${shown.length} ${shown.length === 1 ? "session" : "sessions"}`;
  }

  refresh() {
    for (const list of this.#lists) void list.refresh();
  }

  close() {
    for (const list of this.#lists) list.close();
  }

  draw() {
    // After a failure, the hits from before may hold text that has been redacted since.
    if (this.error !== null) return [];
    const groups = this.#sessions.shown.map((hit) => this.#group(hit));
    this.#elements.sweep();
    return [...groups, ...this.#sessions.more];
  }

  get #lists() {
    return [this.#sessions, ...this.#open.values()];
  }

  /** @param {Hit} best */
  #group(best) {
    const { sessionId, count = 1 } = best;
    const hits = this.#open.get(sessionId);
    const children = [this.#elements.get(JSON.stringify(best), () => leadingHit(best))];
    if (count > 1) {
      const onclick = () => this.#toggle(sessionId);
      const toggle = this.#elements.get(`toggle ${sessionId}`, () => h("button", { class: "more", onclick }));
      toggle.textContent = hits ? "Hide other hits" : "Show other hits";
      toggle.ariaExpanded = String(!!hits);
      const others = hits?.shown.filter((hit) => hit.messageId !== best.messageId || hit.in !== best.in) ?? [];
      const links = others.map((hit) => this.#elements.get(JSON.stringify(hit), () => otherHit(hit)));
      children.push(toggle, ...new Set(links), ...(hits?.more ?? []));
    }
    const group = this.#elements.get(`group ${sessionId}`, () => h("div", { class: "hit-group" }));
    arrange(group, children);
    return group;
  }

  /** @param {string} sessionId */
  #toggle(sessionId) {
    if (this.#open.has(sessionId)) this.#fold(sessionId);
    else this.#unfold(sessionId);
    this.#onChange();
  }

  /** @param {string} sessionId */
  #unfold(sessionId) {
    let hits = this.#open.get(sessionId);
    if (hits) return hits;
    hits = new Paged((cursor) => findHits(this.#client, { ...this.params, sessionId, limit: HITS, cursor }), {
      step: HITS,
      onChange: this.#onChange,
      // The usual cause is that the session was deleted, which the list of sessions will show.
      onError: () => this.#toggle(sessionId),
    });
    hits.endless = sessionId === this.params.sessionId;
    this.#open.set(sessionId, hits);
    void hits.reload();
    return hits;
  }

  /** @param {string} sessionId */
  #fold(sessionId) {
    this.#open.get(sessionId)?.close();
    this.#open.delete(sessionId);
  }
}
