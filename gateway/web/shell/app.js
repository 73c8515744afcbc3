/** Ties the parts together: shows what the URL names, and passes the list subscription's notifications to each list. */

import { currentRoute, go } from "../route.js";
import { SessionView } from "../session/view.js";
import { report } from "../toasts.js";
import { showUsage } from "../usage/view.js";
import { gone, welcome } from "../welcome/welcome.js";
import { Frame } from "./frame.js";
import { SearchHistory } from "./search/history.js";
import { Search } from "./search/search.js";
import { SessionHeader } from "./session-header.js";
import { showArchive, showSubagents, showTrash } from "./shelves.js";
import { isUsed, Sidebar } from "./sidebar/sidebar.js";
import { keyOf } from "./sidebar/workspaces.js";

/** @typedef {import("/client/types.js").Summary} Summary */

export class App {
  #client;
  #sidebar;
  #search;
  #frame;
  #searchHistory;
  #life = new AbortController();
  /** Undefined until they are reported. @type {import("../session/compose/chooser.js").Answerers | undefined} */
  #answerers;
  /** @type {SessionView | null} */
  #view = null;
  /** @type {import("./shelves.js").Follower | null} */
  #shelf = null;
  /** It holds the selected session. @type {SessionHeader | null} */
  #header = null;
  /** The last blank session that was selected, which New Session may reuse. @type {Summary | null} */
  #spare = null;

  /**
   * @param {import("../client.js").PageClient} client
   * @param {HTMLElement} root
   */
  constructor(client, root) {
    this.#client = client;
    this.#sidebar = new Sidebar(client, (cwd) => this.#newSession(cwd));
    this.#search = new Search(client, this.#sidebar);
    const onNew = () => this.#newSession();
    this.#frame = new Frame(root, { search: this.#search, list: this.#sidebar.element, onNew });
    this.#searchHistory = new SearchHistory(this.#search, this.#frame, this.#life.signal);
    this.#frame.connection(client.state);
    client.onState((state) => this.#frame.connection(state));
    client.subscribeList({
      onChanged: (session) => this.#changed(session),
      onRemoved: (sessionId) => this.#removed(sessionId),
      onStale: (lists) => this.#stale(lists),
      onReset: () => void this.#reset().catch(report),
    });
    addEventListener("hashchange", () => this.#show({ isNavigation: true }), { signal: this.#life.signal });
  }

  close() {
    this.#life.abort();
    this.#clear();
    this.#sidebar.close();
    this.#search.close();
  }

  /** @returns {import("./shelves.js").Follower[]} */
  get #followers() {
    return [this.#sidebar, this.#shelf, this.#header?.subagents].flatMap((follower) => follower ?? []);
  }

  /** Anything may have changed while there was no connection, the model and the agents included. */
  async #reset() {
    for (const follower of this.#followers) follower.reload();
    this.#search.refresh();
    this.#spare = null;
    const { model, agents } = await this.#client.call("gateway.status", {});
    if (JSON.stringify({ model, agents }) !== JSON.stringify(this.#answerers)) {
      this.#answerers = { model, agents };
      return this.#show();
    }
    const sessionId = currentRoute().session;
    const session = sessionId ? await this.#peek(sessionId) : null;
    if (session) this.#changed(session);
  }

  /** @param {string} sessionId */
  async #peek(sessionId) {
    // The error is ignored here, because the session view reports why a session cannot be read.
    return (await this.#client.call("session.peek", { sessionId }).catch(() => null))?.session;
  }

  /** @param {Summary} session */
  #changed(session) {
    for (const follower of this.#followers) follower.changed(session);
    if (session.sessionId === this.#spare?.sessionId) this.#spare = session;
    if (session.sessionId !== currentRoute().session) return;
    if (!this.#view) this.#show(); // The session had been deleted, and has now been restored.
    this.#select(session);
  }

  /** @param {string} sessionId */
  #removed(sessionId) {
    for (const follower of this.#followers) follower.removed(sessionId);
    if (sessionId === this.#spare?.sessionId) this.#spare = null;
    this.#gone(sessionId);
  }

  /** @param {string[]} lists */
  #stale(lists) {
    if (lists.includes("search")) this.#search.refresh();
    if (lists.includes("trash")) this.#shelf?.trashChanged?.();
  }

  /** @param {string} sessionId */
  #gone(sessionId) {
    if (sessionId === currentRoute().session) this.#clear().append(gone());
  }

  /** @param {Summary} session */
  #select(session) {
    if (session.blank) this.#spare = session;
    this.#sidebar.select(session);
    this.#view?.showWorkspace(session.cwd);
    (this.#header ??= new SessionHeader(this.#client, this.#frame, session)).draw(session);
  }

  /** Close the current view, and return an empty container for the next one. */
  #clear() {
    this.#view?.destroy();
    this.#shelf?.close();
    this.#header?.subagents.close();
    this.#view = this.#shelf = this.#header = null;
    this.#sidebar.select(null);
    return this.#frame.clear();
  }

  #show({ isNavigation = false } = {}) {
    const answerers = this.#answerers;
    if (!answerers) return;
    const { session: sessionId, message: messageId, mark: terms = [], at, view, parent } = currentRoute();
    const seen = [this.#header?.session, this.#spare, ...this.#sidebar.sessions];
    const known = seen.find((one) => one?.sessionId === sessionId);
    const container = this.#clear();
    this.#frame.markCurrent();
    if (sessionId) {
      if (known) this.#select(known);
      this.#view = new SessionView(this.#client, container, {
        sessionId,
        messageId,
        terms,
        atStart: at === "start",
        answerers,
        onSummary: (session) => container.isConnected && this.#select(session),
        onGone: () => container.isConnected && this.#gone(sessionId),
        onReplaced: () => this.#search.refresh(),
      });
      // The user may be stepping through hits, or may have begun a query before the page had loaded.
      const staysInSearch = this.#search.hasFocus && (this.#search.hasSearched || !isNavigation);
      // On a phone, the focus would open the keyboard.
      if (!messageId && !staysInSearch && matchMedia("(hover: hover)").matches) this.#view.focus();
    } else if (view === "archived") {
      this.#frame.header("Archived");
      this.#shelf = showArchive(this.#client, container);
    } else if (view === "subagents" && parent) {
      this.#frame.header("Subagents");
      this.#shelf = showSubagents(this.#client, container, parent);
    } else if (view === "trash") {
      this.#frame.header("Trash");
      this.#shelf = showTrash(this.#client, container);
    } else if (view === "usage") {
      this.#frame.header("Usage");
      this.#shelf = showUsage(this.#client, container);
    } else {
      container.append(welcome(this.#client, answerers, () => this.#newSession()));
    }
  }

  /** @param {string | null} [cwd] Null asks for a session with no folder. */
  async #newSession(cwd = this.#sidebar.workspaces.chosen) {
    const create = () => this.#client.call("session.create", { cwd: cwd ?? undefined });
    const session = this.#reusable(cwd) ?? (await create()).session;
    this.#spare = session;
    this.#searchHistory.save();
    const isOpen = session.sessionId === currentRoute().session;
    if (!isOpen) go({ session: session.sessionId });
    this.#sidebar.unfold(session.cwd);
    this.#search.clear();
    this.#frame.drawer(false);
    if (isOpen) this.#view?.focus();
  }

  /** @param {string | null | undefined} cwd */
  #reusable(cwd) {
    const spare = this.#spare;
    // Only while there is a connection do notifications say whether another tab has used the session.
    if (!spare || this.#client.state !== "open") return null;
    if (isUsed(spare) || spare.archived || spare.parentSessionId) return null;
    const fitsAnyway = cwd === undefined && spare.sessionId === currentRoute().session;
    return fitsAnyway || keyOf(spare.cwd) === keyOf(cwd ?? null) ? spare : null;
  }
}
