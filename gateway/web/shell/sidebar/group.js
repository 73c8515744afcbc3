/** A heading in the sidebar and the sessions under it, which fold and page apart from the others. */

import { arrange, h } from "../../dom.js";
import { icon } from "../../icons.js";

/** @import { OrphanList, SessionList } from "../session-list.js" */

const FOLDED = "sessiongate.folded/";

export class Group {
  element = h("div", { class: "side-group" });
  #name = h("span", { class: "clip", dir: "auto" });
  #toggle = h("button", { onclick: () => this.fold(!this.folded) }, icon("chevron-right"), this.#name);
  #heading;
  #actions;
  #onChange;

  /**
   * @param {string} key It names the group in the browser's storage.
   * @param {SessionList | OrphanList} list
   * @param {() => void} onChange
   * @param {{button: HTMLElement, verb: string}[]} [actions] Each is labelled with its verb and the group's name.
   */
  constructor(key, list, onChange, actions = []) {
    this.key = key;
    this.list = list;
    this.folded = localStorage.getItem(FOLDED + key) !== null;
    this.#onChange = onChange;
    this.#actions = actions;
    const buttons = actions.map(({ button }) => button);
    this.#heading = h("div", { class: "side-heading" }, h("h2", null, this.#toggle), buttons);
  }

  /** @param {boolean} folded */
  fold(folded) {
    this.folded = folded;
    this.#onChange();
    if (folded) localStorage.setItem(FOLDED + this.key, "");
    else localStorage.removeItem(FOLDED + this.key);
  }

  /**
   * @param {string} name
   * @param {string} [path]
   */
  label(name, path = "") {
    if (name === this.#name.textContent) return this;
    this.#name.textContent = name;
    this.#toggle.title = path;
    for (const { button, verb } of this.#actions) button.ariaLabel = button.title = `${verb} ${name}`;
    return this;
  }

  /** @param {() => HTMLElement[]} rows */
  draw(rows) {
    this.#toggle.ariaExpanded = String(!this.folded);
    const more = this.list.more;
    for (const button of more) button.ariaLabel = `Show more in ${this.#name.textContent}`;
    arrange(this.element, this.folded ? [this.#heading] : [this.#heading, ...rows(), ...more]);
    return this.element;
  }
}
