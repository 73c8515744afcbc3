// The choice of a session's workspace: the folder under which it is listed, and in which an agent works.

import { ask, attempt } from "../../controls.js";
import { h } from "../../dom.js";
import { icon } from "../../icons.js";
import { tailOf } from "../../labels.js";

/** @import { Client } from "/client/index.js" */

const SUGGESTIONS = 200;

export class WorkspacePicker {
  #name = h("span", { class: "clip" });
  element = h(
    "button",
    { type: "button", class: "quiet workspace", onclick: attempt(() => this.#ask()) },
    icon("folder"),
    this.#name,
  );
  /** @type {string | null} */
  #cwd = null;
  #client;
  #sessionId;

  /** @param {Client} client @param {string} sessionId */
  constructor(client, sessionId) {
    this.#client = client;
    this.#sessionId = sessionId;
    this.show(null);
  }

  /** @param {string | null} cwd */
  show(cwd) {
    this.#cwd = cwd;
    this.#name.textContent = cwd ? tailOf(cwd) || cwd : "No workspace";
    this.element.ariaLabel = `${this.#name.textContent}: choose the workspace`;
    this.element.title = cwd ?? "";
  }

  async #ask() {
    const known = h("datalist", { id: "workspaces" });
    this.#client.call("workspace.list", { limit: SUGGESTIONS }).then(
      ({ items }) => known.append(...items.map(({ cwd }) => new Option(cwd))),
      () => {}, // A folder can be typed without the suggestions.
    );
    const input = h("input", {
      class: "field",
      list: known.id,
      value: this.#cwd,
      spellcheck: "false",
      autocapitalize: "off",
    });
    const hint =
      "A folder on the gateway's machine. An agent works there from the next prompt on. Leave it empty for none.";
    const body = h(
      "div",
      { class: "form" },
      h("label", null, "Folder", input),
      known,
      h("p", { class: "aside" }, hint),
    );
    if (!(await ask("Workspace", body, "Save", "primary"))) return;
    const { session } = await this.#client.call("session.update", {
      sessionId: this.#sessionId,
      cwd: input.value.trim() || null,
    });
    this.show(session.cwd);
  }
}
