/** One session in the sidebar. */

import { menuButton } from "../../controls.js";
import { h } from "../../dom.js";
import { icon } from "../../icons.js";
import { dateOf, joined, shortDateOf, titleOf, toolName } from "../../labels.js";
import { href } from "../../route.js";
import { hasUnsent, readUnsent } from "../../unsent.js";
import { sessionMenu } from "../actions.js";

/** @import { Summary } from "/client/types.js" */

const TITLE_LENGTH = 80;

/**
 * @param {string} name
 * @param {Node[]} children
 */
function mark(name, ...children) {
  return h("span", { class: `row-${name.toLowerCase()}`, role: "img", "aria-label": name, title: name }, children);
}

/** Blank sessions would all look alike, so one with a draft is known by its first words. @param {Summary} session */
function rowTitle(session) {
  const typed = session.blank && !session.title && readUnsent(session.sessionId).text?.trim().slice(0, TITLE_LENGTH);
  return typed || titleOf(session);
}

export class SessionRow {
  #session;
  #link;
  #details = h("small", { class: "row-details" });
  #menu;
  #drawn = "";

  /**
   * @param {import("/client/index.js").Client} client
   * @param {Summary} session
   */
  constructor(client, session) {
    this.#session = session;
    this.#link = h("a", { href: href({ session: session.sessionId }) });
    this.#menu = menuButton("Actions", () => sessionMenu(client, this.#session));
    this.element = h("div", { class: "session-row" }, this.#link, this.#details, this.#menu);
  }

  /**
   * @param {Summary} session
   * @param {boolean} selected
   */
  draw(session, selected) {
    this.#session = session;
    const { running, damaged, relation, updatedAt } = session;
    const [title, draft] = [rowTitle(session), hasUnsent(session.sessionId)];
    const details = joined([shortDateOf(updatedAt), toolName(session.tool)]);
    const drawn = JSON.stringify([title, running, damaged, relation, updatedAt, draft, details, selected]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;

    this.#link.replaceChildren(h("span", { class: "clip", dir: "auto" }, title));
    if (running) this.#link.append(mark("Running"));
    if (damaged) this.#link.append(mark("Damaged", icon("warning")));
    this.#link.title = `${title}\n${dateOf(updatedAt)}`;
    this.#link.ariaCurrent = selected ? "page" : "false";
    this.#details.replaceChildren(h("span", { class: "clip" }, details));
    if (relation === "fork") this.#details.append(h("span", { class: "row-relation" }, icon("fork"), "Fork"));
    if (relation === "subagent") this.#details.append(h("span", { class: "row-relation" }, "Subagent"));
    if (draft) this.#details.append(h("span", { class: "row-draft" }, icon("edit"), "Draft"));
    this.#menu.ariaLabel = `Actions for ${title}`;
  }
}
