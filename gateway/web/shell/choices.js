/** A group of radio buttons for a dialog. */

import { h } from "../dom.js";

/**
 * @template {{name: string, detail: string}} Option
 * @param {string} label
 * @param {readonly Option[]} options The first is chosen at the start.
 */
export function choices(label, options) {
  const radios = options.map((_, at) => h("input", { type: "radio", name: "choice", checked: at === 0 }));
  const rows = options.map(({ name, detail }, at) => h("label", null, radios[at], name, h("small", null, detail)));
  return {
    element: h("div", { class: "choices", role: "radiogroup", "aria-label": label }, rows),
    chosen: () => options[radios.findIndex((radio) => radio.checked)],
  };
}
