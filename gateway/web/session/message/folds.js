// The two ways of keeping a long thing short: a fold shows one line about it, and an excerpt shows its beginning.

import { h } from "../../dom.js";

export const HINT_LENGTH = 200;
const CHARACTERS_A_LINE = 100;

/** A collapsed section, whose content is built when it is first opened. */
export class Fold {
  summary = h("summary");
  body = h("div", { class: "fold-body" });
  element = h("details", { class: "fold" }, this.summary, this.body);
  isFilled = false;
  /** @type {unknown} */
  #filling;
  #fill;

  /** @param {string} label @param {string} hint @param {(body: HTMLElement) => unknown} fill */
  constructor(label, hint, fill) {
    this.#fill = fill;
    this.summary.append(
      h("span", { class: "fold-label" }, label),
      h("span", { class: "fold-hint" }, hint.trimStart().slice(0, HINT_LENGTH)),
    );
    this.element.addEventListener("toggle", () => this.element.open && this.open());
  }

  async open() {
    this.element.open = true;
    if (!this.isFilled) {
      this.isFilled = true;
      this.#filling = this.#fill(this.body);
    }
    await this.#filling;
  }
}

/**
 * Puts the first lines of a text in `box`, with a button for the rest. One that is only a little longer shows whole.
 * @param {HTMLElement} box
 * @param {string} text
 * @param {number} lines
 * @param {(text: string) => (Node | string)[]} draw
 */
export function excerpt(box, text, lines, draw = (shown) => [shown]) {
  const start = (/** @type {number} */ count) =>
    text
      .slice(0, count * CHARACTERS_A_LINE)
      .split("\n", count)
      .join("\n");
  const show = (/** @type {string} */ shown) => {
    box.replaceChildren();
    for (const node of draw(shown)) box.append(node);
  };
  if (start(lines * 1.5) === text) return (show(text), box);
  const count = text.split("\n").length;
  const all = count > lines ? `Show all ${count.toLocaleString()} lines` : "Show all";
  const expand = (/** @type {boolean} */ whole) => {
    show(whole ? text : `${start(lines)}…`);
    toggle.textContent = whole ? "Show less" : all;
    toggle.ariaExpanded = String(whole);
  };
  const onclick = () => {
    expand(toggle.ariaExpanded === "false");
    if (toggle.ariaExpanded === "false") toggle.scrollIntoView({ block: "nearest" });
  };
  const toggle = h("button", { type: "button", class: "excerpt-toggle", onclick });
  expand(false);
  return h("div", { class: "excerpt" }, box, toggle);
}

/** Shows all of each excerpt in an element. @param {Element} element */
export function expandExcerpts(element) {
  for (const toggle of element.querySelectorAll('.excerpt-toggle[aria-expanded="false"]')) {
    /** @type {HTMLElement} */ (toggle).click();
  }
}
