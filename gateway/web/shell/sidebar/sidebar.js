/** The list of sessions: pinned ones first, then each workspace's, the most recently used first. */

import { iconButton } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { tailOf } from "../../labels.js";
import { Kept, keepingFocus } from "../../redraw.js";
import { hasUnsent } from "../../unsent.js";
import { sortedNewestFirst, OrphanList, SessionList } from "../session-list.js";
import { Group } from "./group.js";
import { SessionRow } from "./session-row.js";
import { UnsentSessions } from "./unsent-sessions.js";
import { keyOf, Workspaces } from "./workspaces.js";

/** @import { Summary } from "/client/types.js" */

const MINUTE_MS = 60_000;

/** Whether anybody has written in a session, named it or pinned it. @param {Summary} session */
export function isUsed({ sessionId, blank, title, pinned }) {
  return !blank || !!title || pinned || hasUnsent(sessionId);
}

export class Sidebar {
  #nav = h("nav", { class: "side-scroll", "aria-label": "Sessions" });
  #note = h("p", { class: "side-note" });
  /** @type {Kept<SessionRow>} */
  #rows = new Kept();
  /** The group of each workspace that has been drawn, by its key. @type {Map<string, Group>} */
  #groups = new Map();
  /** @type {Summary | null} */
  #selected = null;
  #frame = 0;
  /** An import changes thousands of sessions in a burst, so draw once a frame. */
  #redraw = () => {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      keepingFocus(this.#nav, () => this.#draw());
    });
  };
  #clock = setInterval(this.#redraw, MINUTE_MS); // After midnight, a time of day has to become a date.
  #client;
  #onNew;
  #unsent;
  #pinned;
  #orphans;
  #chats;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {(cwd: string | null) => unknown} onNew
   */
  constructor(client, onNew) {
    this.#client = client;
    this.#onNew = onNew;
    const onChange = this.#redraw;
    this.workspaces = new Workspaces(client, onChange, (cwd) => this.unfold(cwd));
    this.#unsent = new UnsentSessions(client, onChange);
    const shows = (/** @type {Summary} */ session) => this.#isInChosen(session);
    this.#pinned = new Group("pinned", new SessionList(client, { pinned: true }, { onChange, shows }), onChange);
    const isInNoOtherGroup = (/** @type {Summary} */ session) => !session.pinned && !hasUnsent(session.sessionId);
    const orphans = new OrphanList(client, {
      onChange,
      shows: (one) => shows(one) && isInNoOtherGroup(one) && isUsed(one),
    });
    this.#orphans = new Group("orphans", orphans, onChange).label("Subagents without a parent");
    this.#pinned.label("Pinned");
    this.#chats = this.#newGroup(null).label("Chats");
    this.workspaces.chooser.hidden = true;
    this.element = h("div", { class: "side-list" }, this.workspaces.chooser, this.#nav);
  }

  /** Every session that has been read. */
  get sessions() {
    return this.#lists.flatMap((list) => list.items);
  }

  /** @param {Summary | null} session */
  select(session) {
    this.#selected = session;
    this.#redraw();
  }

  /** @param {string | null} cwd */
  unfold(cwd) {
    this.#groupOf(cwd).fold(false);
  }

  reload() {
    for (const list of [this.workspaces.list, this.#unsent, ...this.#lists]) void list.reload();
  }

  /** @param {Summary} session */
  changed(session) {
    for (const list of [this.workspaces, this.#unsent, ...this.#lists]) list.changed(session);
  }

  /** @param {string} sessionId */
  removed(sessionId) {
    for (const list of [this.#unsent, ...this.#lists]) list.removed(sessionId);
    void this.workspaces.list.refresh();
  }

  close() {
    clearInterval(this.#clock);
    for (const list of [this.workspaces.list, ...this.#lists]) list.close();
  }

  get #lists() {
    return [this.#pinned, this.#orphans, ...this.#groups.values()].map((group) => group.list);
  }

  /** @param {Summary} session */
  #isInChosen(session) {
    const { chosen } = this.workspaces;
    return chosen === undefined || keyOf(chosen) === keyOf(session.cwd);
  }

  /** @param {string | null} cwd */
  #newGroup(cwd) {
    const filter = { pinned: false, topLevel: true, ...(cwd === null ? { noCwd: true } : { cwd }) };
    // Notifications keep the rows current during indexing. One list polls, so that the note can count down.
    const options = { onChange: this.#redraw, shows: isUsed, polls: cwd === null };
    const only = iconButton("filter", "", () => this.workspaces.toggle(cwd));
    only.ariaPressed = "false";
    const group = new Group(keyOf(cwd), new SessionList(this.#client, filter, options), this.#redraw, [
      { verb: "Show only", button: only },
      { verb: "Start a session in", button: iconButton("plus", "", () => this.#onNew(cwd)) },
    ]);
    group.list.step = this.#rowsAtFirst;
    this.#groups.set(group.key, group);
    return group;
  }

  /** @param {string | null} cwd */
  #groupOf(cwd) {
    let group = this.#groups.get(keyOf(cwd));
    if (!group) {
      group = this.#newGroup(cwd);
      void group.list.reload();
    }
    return cwd === null ? group : group.label(this.workspaces.names.get(cwd) ?? (tailOf(cwd) || cwd), cwd);
  }

  get #hasOneGroup() {
    const { chosen, names } = this.workspaces;
    const hasChats = this.#groups.get(keyOf(null))?.list.items.length;
    return chosen !== undefined || names.size + (hasChats ? 1 : 0) < 2;
  }

  get #rowsAtFirst() {
    return this.#hasOneGroup ? 50 : this.workspaces.names.size < 4 ? 10 : 5;
  }

  /** The sessions that show even if they are unused, or their page has not been read. */
  get #alwaysShown() {
    const selected = this.#selected && this.#selected.relation !== "subagent" ? [this.#selected] : [];
    return [...this.#unsent.sessions, ...selected].filter(
      (one) => !one.archived && !one.pinned && this.#isInChosen(one),
    );
  }

  /** The groups to draw, in order, each with its sessions. */
  #outline() {
    const { chosen, list } = this.workspaces;
    const extras = Map.groupBy(this.#alwaysShown, (one) => this.#groupOf(one.cwd));
    const listed = chosen === undefined ? list.shown : list.items.filter(({ cwd }) => cwd === chosen);
    const times = new Map(listed.map(({ cwd, updatedAt }) => [this.#groupOf(cwd), updatedAt]));
    const chats = typeof chosen === "string" ? [] : [this.#chats];
    const outline = [...new Set([...chats, ...times.keys(), ...extras.keys(), this.#orphans])].map((group) => {
      group.list.step = this.#rowsAtFirst;
      group.list.endless = this.#hasOneGroup;
      const sessions = sortedNewestFirst([...(extras.get(group) ?? []), ...group.list.shown]);
      // A workspace keeps the place that the gateway gave it, so that those read later do not appear further up.
      return { group, sessions, time: Math.max(sessions[0]?.updatedAt ?? 0, times.get(group) ?? 0) };
    });
    outline.sort((a, b) => b.time - a.time);
    this.#pinned.list.fill();
    return [{ group: this.#pinned, sessions: this.#pinned.list.shown }, ...outline];
  }

  #draw() {
    const { chosen, chooser, names, list } = this.workspaces;
    if (!list.loaded) return;
    const outline = this.#outline();
    const groups = outline.flatMap(({ group, sessions }) =>
      sessions.length ? [group.draw(() => sessions.map((session) => this.#row(session)))] : [],
    );
    this.#rows.sweep();
    const loaded = outline.every(({ group }) => group === this.#orphans || group.list.loaded);
    const { pending } = this.#chats.list;
    const empty = loaded && !groups.length ? "No sessions yet" : "";
    this.#note.textContent = pending ? `Indexing: ${pending.toLocaleString()} to go` : empty;
    const more = loaded && chosen === undefined ? list.more : [];
    for (const button of more) button.textContent = "More workspaces";
    arrange(this.#nav, [this.#note, ...groups, ...more]);
    this.#nav.ariaBusy = String(!loaded);
    for (const only of this.#nav.querySelectorAll("[aria-pressed]")) only.ariaPressed = String(chosen !== undefined);
    this.#nav.classList.toggle("chosen", chosen !== undefined);
    chooser.hidden = !names.size && chosen === undefined;
  }

  /** @param {Summary} session */
  #row(session) {
    const row = this.#rows.get(session.sessionId, () => new SessionRow(this.#client, session));
    row.draw(session, session.sessionId === this.#selected?.sessionId);
    return row.element;
  }
}
