// A terminal's output as elements. Bold and the basic colours are shown, and other escape sequences are dropped.

import { h } from "../../dom.js";

const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])/g;
const COLOURS = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", "grey"];

/** @typedef {{colour?: string, bold?: boolean}} Style */

/** @param {Style} before @param {string} parameters Of a "Select Graphic Rendition" sequence. @returns {Style} */
function restyle(before, parameters) {
  let style = { ...before };
  const codes = parameters.split(";").map((code) => parseInt(code) || 0);
  while (codes.length) {
    const code = /** @type {number} */ (codes.shift());
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style.bold = code === 1;
    else if ((code >= 30 && code <= 39) || (code >= 90 && code <= 97)) style.colour = COLOURS[code % 10];
    // These two are followed by a colour's number or its three channels, which are not codes.
    if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
  }
  return style;
}

/** @param {string} text @returns {(Node | string)[]} */
export function ansiNodes(text) {
  /** @type {Style} */
  let style = {};
  let at = 0;
  /** @type {(Node | string)[]} */
  const nodes = [];
  const addUpTo = (/** @type {number} */ end) => {
    const names = [style.colour && `ansi-${style.colour}`, style.bold && "ansi-bold"].filter(Boolean).join(" ");
    if (end > at) nodes.push(names ? h("span", { class: names }, text.slice(at, end)) : text.slice(at, end));
  };
  for (const { 0: sequence, 1: parameters, 2: command, index } of text.matchAll(ESCAPE)) {
    addUpTo(index);
    at = index + sequence.length;
    if (command === "m") style = restyle(style, parameters);
  }
  addUpTo(text.length);
  return nodes;
}
