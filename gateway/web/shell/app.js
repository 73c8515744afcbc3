/** Ties the parts together: shows what the URL names, and passes the list subscription's notifications to each list. */

import { h, report } from "../dom.js";
import { SessionView } from "../session/view.js";
import { showUsage } from "../usage/view.js";
import { sessionMenu } from "./actions.js";
import { menuButton } from "../controls.js";
import { Frame } from "./frame.js";
import { titleOf } from "./labels.js";
import { currentRoute, go } from "../route.js";
import { Search } from "./search.js";
import { showArchive, showTrash } from "./shelves.js";
import { Sidebar } from "./sidebar.js";
import { gone, welcome } from "./welcome.js";

/** @typedef {import("/client/types.js").Summary} Summary */

export class App {
  #client;
  #sidebar;
  #search;
  #frame;
  #menu;
  /** It is undefined until the gateway has reported them. @type {import("../session/chooser.js").Answerers | undefined} */
  #answerers;
  /** @type {SessionView | null} */
  #view = null;
  /** @type {import("./shelves.js").Follower | null} */
  #shelf = null;
  /** The selected session. @type {Summary | null} */
  #session = null;
  /** The last blank session that was selected, which New Session reuses. @type {string | null} */
  #spare = null;
  #onRoute = () => this.#show();

  /**
   * @param {import("/client/index.js").Client} client
   * @param {HTMLElement} root
   */
  constructor(client, root) {
    this.#client = client;
    this.#sidebar = new Sidebar(client, (cwd) => this.#newSession(cwd));
    this.#search = new Search(client, this.#sidebar.element);
    const lists = [this.#sidebar.element, this.#search.element];
    this.#frame = new Frame(root, { search: this.#search.input, lists, onNew: () => this.#newSession() });
    this.#menu = menuButton("Session actions", () => (this.#session ? sessionMenu(client, this.#session) : []));
    this.#frame.connection(client.state);
    client.onState((state) => this.#frame.connection(state));
    client.subscribeList({
      onChanged: (session) => this.#changed(session),
      onRemoved: (sessionId) => this.#removed(sessionId),
      onReset: () => void this.#reset().catch(report),
    });
    addEventListener("hashchange", this.#onRoute);
  }

  close() {
    removeEventListener("hashchange", this.#onRoute);
    this.#clear();
    for (const list of this.#sidebar.lists) list.close();
  }

  get #followers() {
    return this.#shelf ? [...this.#sidebar.lists, this.#shelf] : this.#sidebar.lists;
  }

  /** Anything may have changed while there was no connection, the model and the agents included. */
  async #reset() {
    for (const follower of this.#followers) follower.reload();
    this.#search.refresh();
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
    if (session.sessionId !== currentRoute().session) return;
    if (!this.#view) this.#show(); // The session had been deleted, and has now been restored.
    this.#select(session);
  }

  /** @param {string} sessionId */
  #removed(sessionId) {
    for (const follower of this.#followers) follower.removed(sessionId);
    this.#search.removed(sessionId);
    this.#gone(sessionId);
  }

  /** @param {string} sessionId */
  #gone(sessionId) {
    if (sessionId === currentRoute().session) this.#clear().append(gone());
  }

  /** @param {Summary} session */
  #select(session) {
    this.#session = session;
    if (session.blank) this.#spare = session.sessionId;
    this.#sidebar.select(session);
    const relation = session.relation === "subagent" ? "Subagent" : session.parentSessionId && "Branch";
    const badges = [session.archived && "Archived", relation];
    const shown = badges.flatMap((text) => (text ? [h("span", { class: "badge" }, text)] : []));
    const place = h("span", { class: "clip", title: session.cwd }, session.cwd);
    this.#frame.header(titleOf(session), [place, ...shown, this.#menu]);
  }

  /** Close the current view, and return an empty container for the next one. */
  #clear() {
    this.#view?.destroy();
    this.#shelf?.close();
    this.#view = this.#shelf = this.#session = null;
    this.#sidebar.select(null);
    this.#frame.header("");
    const place = h("div", { class: "pane-body" });
    this.#frame.body.replaceChildren(place);
    return place;
  }

  #show() {
    const answerers = this.#answerers;
    if (!answerers) return;
    const { session: sessionId, message: messageId, view } = currentRoute();
    const listed = this.#sidebar.lists.flatMap((list) => list.items);
    const known = [this.#session, ...listed].find((one) => one?.sessionId === sessionId);
    const place = this.#clear();
    this.#search.markCurrent();
    if (sessionId) {
      if (known) this.#select(known);
      this.#view = new SessionView(this.#client, place, {
        sessionId,
        messageId,
        answerers,
        onSummary: (session) => place.isConnected && this.#select(session),
        onGone: () => place.isConnected && this.#gone(sessionId),
        onReplaced: () => this.#search.refresh(),
      });
      // The focus stays on the search hits while the user steps through them, and on a phone it would open the keyboard.
      if (!messageId && matchMedia("(hover: hover)").matches) this.#view.focus();
    } else if (view === "archived") {
      this.#frame.header("Archived");
      this.#shelf = showArchive(this.#client, place);
    } else if (view === "trash") {
      this.#frame.header("Trash");
      this.#shelf = showTrash(this.#client, place);
    } else if (view === "usage") {
      this.#frame.header("Usage");
      this.#shelf = showUsage(this.#client, place);
    } else {
      place.append(welcome(this.#client, answerers, () => this.#newSession()));
    }
  }

  /** @param {string} [cwd] */
  async #newSession(cwd) {
    // Check that the reusable session is still blank, since another tab may have used it.
    let session = this.#spare ? await this.#peek(this.#spare) : null;
    const selected = session?.sessionId === currentRoute().session;
    const fits = session?.blank && !session.archived && ((selected && !cwd) || session.cwd === (cwd ?? null));
    if (!session || !fits || (session.title && !selected)) {
      session = (await this.#client.call("session.create", { cwd })).session;
    }
    this.#spare = session.sessionId;
    this.#search.clear();
    this.#frame.drawer(false);
    if (session.sessionId === currentRoute().session) this.#view?.focus();
    else go({ session: session.sessionId });
  }
}
