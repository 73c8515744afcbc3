/** The list of sessions: pinned ones first, then each workspace's. */

import { arrange, h } from "../dom.js";
import { icon } from "../icons.js";
import { sessionMenu } from "./actions.js";
import { iconButton, menuButton } from "../controls.js";
import { titleOf, workspaceName, workspaceOf } from "./labels.js";
import { href } from "../route.js";
import { newestFirst, SessionList } from "./session-list.js";

/** @typedef {import("/client/index.js").Client} Client */
/** @typedef {import("/client/types.js").Summary} Summary */

class Row {
  #link;
  #menu;
  #drawn = "";

  /**
   * @param {Client} client
   * @param {Summary} session
   */
  constructor(client, session) {
    this.session = session;
    this.#link = h("a", { href: href({ session: session.sessionId }) });
    this.#menu = menuButton("Actions", () => sessionMenu(client, this.session));
    this.element = h("div", { class: "session-row" }, this.#link, this.#menu);
  }

  /**
   * @param {Summary} session
   * @param {boolean} selected
   */
  draw(session, selected) {
    this.session = session;
    const title = titleOf(session);
    const drawn = JSON.stringify([title, session.running, session.damaged, selected]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    const mark = (/** @type {string} */ name, /** @type {Node[]} */ ...children) =>
      h("span", { class: `row-${name.toLowerCase()}`, role: "img", "aria-label": name, title: name }, children);
    this.#link.replaceChildren(h("span", { class: "clip", dir: "auto", title }, title));
    if (session.running) this.#link.append(mark("Running"));
    if (session.damaged) this.#link.append(mark("Damaged", icon("warning")));
    this.#link.setAttribute("aria-current", selected ? "page" : "false");
    this.#menu.setAttribute("aria-label", `Actions for ${title}`);
  }
}

export class Sidebar {
  element = h("nav", { class: "side-scroll", "aria-label": "Sessions" });
  #note = h("p", { class: "side-note" });
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {Map<string, HTMLElement>} */
  #headings = new Map();
  /** @type {Summary | null} */
  #selected = null;
  #frame = 0;
  #client;
  #onNew;
  #pinned;
  #recent;

  /**
   * @param {Client} client
   * @param {(cwd: string) => unknown} onNew
   */
  constructor(client, onNew) {
    this.#client = client;
    this.#onNew = onNew;
    const filter = { archived: false, hideBlank: true };
    this.#pinned = new SessionList(client, { ...filter, pinned: true, limit: 200 }, () => this.#redraw());
    this.#recent = new SessionList(client, { ...filter, pinned: false }, () => this.#redraw());
    this.lists = [this.#pinned, this.#recent];
  }

  /** @param {Summary | null} session */
  select(session) {
    this.#selected = session;
    this.#redraw();
  }

  /** An import changes thousands of sessions in a burst, so draw once a frame. */
  #redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
    });
  }

  #draw() {
    const selected = this.#selected;
    const all = new Map(this.lists.flatMap((list) => list.sessions).map((one) => [one.sessionId, one]));
    // The selected session shows even if it is blank, or its page is not loaded.
    if (selected && !selected.archived && !all.has(selected.sessionId)) all.set(selected.sessionId, selected);
    const sessions = [...all.values()].sort(newestFirst);
    const pinned = sessions.filter((one) => one.pinned);
    const groups = Map.groupBy(
      sessions.filter((one) => !one.pinned),
      (one) => workspaceOf(one.cwd),
    );

    const [oldRows, oldHeadings] = [this.#rows, this.#headings];
    [this.#rows, this.#headings] = [new Map(), new Map()];
    const row = (/** @type {Summary} */ session) => {
      const one = oldRows.get(session.sessionId) ?? new Row(this.#client, session);
      this.#rows.set(session.sessionId, one);
      one.draw(session, session.sessionId === selected?.sessionId);
      return one.element;
    };
    const heading = (/** @type {string} */ name, cwd = "") => {
      const key = JSON.stringify([name, cwd]);
      const one = oldHeadings.get(key) ?? this.#heading(name, cwd);
      this.#headings.set(key, one);
      return one;
    };

    const children = pinned.length ? [heading("Pinned"), ...pinned.map(row), this.#pinned.moreButton] : [];
    const cwdOf = (/** @type {Summary[]} */ members) => members[0]?.cwd ?? "";
    const workspaces = [...groups.values()].map(cwdOf);
    for (const members of groups.values()) {
      const cwd = cwdOf(members);
      children.push(heading(cwd ? workspaceName(cwd, workspaces) : "Chats", cwd), ...members.map(row));
    }
    const { pending, loaded, moreButton } = this.#recent;
    const empty = loaded && !sessions.length ? "No sessions yet" : "";
    this.#note.textContent = pending ? `Indexing: ${pending.toLocaleString()} to go` : empty;
    arrange(this.element, [this.#note, ...children, moreButton]);
    this.element.setAttribute("aria-busy", String(!this.lists.every((list) => list.loaded)));
  }

  /**
   * @param {string} name
   * @param {string} cwd
   */
  #heading(name, cwd) {
    return h(
      "div",
      { class: "side-heading" },
      cwd ? icon("folder") : null,
      h("h2", { class: "clip", title: cwd || null }, name),
      cwd ? iconButton("plus", `Start a session in ${name}`, () => this.#onNew(cwd)) : null,
    );
  }
}
