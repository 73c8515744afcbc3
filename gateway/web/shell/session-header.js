/** What the header shows beside the open session's title. */

import { menuButton } from "../controls.js";
import { h } from "../dom.js";
import { titleOf } from "../labels.js";
import { href } from "../route.js";
import { sessionMenu } from "./actions.js";
import { SessionList } from "./session-list.js";

/** @import { Summary } from "/client/types.js" */

const RELATIONS = { fork: "Fork", subagent: "Subagent" };

export class SessionHeader {
  #folder = h("span", { class: "clip" });
  #archived = h("span", { class: "badge" }, "Archived");
  #parent = h("a", { class: "badge" });
  #children;
  #menu;
  #frame;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {import("./frame.js").Frame} frame
   * @param {Summary} session
   */
  constructor(client, frame, session) {
    const parent = session.sessionId;
    this.#frame = frame;
    this.session = session;
    this.#menu = menuButton("Session actions", () => sessionMenu(client, this.session));
    // The sidebar leaves subagents out, and not every one has a call in the conversation that links to it.
    this.#children = h("a", { class: "badge", href: href({ view: "subagents", parent }) }, "Its subagents");
    const onChange = () => this.draw(this.session);
    this.subagents = new SessionList(client, { subagents: true, parentSessionId: parent }, { onChange });
    this.subagents.step = 1;
    void this.subagents.reload();
  }

  /** @param {Summary} session */
  draw(session) {
    this.session = session;
    const { cwd, relation, parentSessionId } = session;
    this.#folder.textContent = this.#folder.title = cwd ?? "";
    this.#parent.textContent = relation ? RELATIONS[relation] : "Parent";
    this.#parent.title = parentSessionId ? "Open the session that this one came from" : "";
    if (parentSessionId) this.#parent.href = href({ session: parentSessionId });
    else this.#parent.removeAttribute("href");
    this.#frame.header(titleOf(session), [
      this.#folder,
      ...(session.archived ? [this.#archived] : []),
      ...(relation || parentSessionId ? [this.#parent] : []),
      ...(this.subagents.items.length ? [this.#children] : []),
      this.#menu,
    ]);
  }
}
