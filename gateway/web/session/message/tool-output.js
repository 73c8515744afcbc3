// What a tool gave back.

import { h } from "../../dom.js";
import { ansiNodes } from "./ansi.js";
import { diff, diffNodes } from "./diff.js";
import { excerpt } from "./folds.js";
import { isObject } from "./tool-arguments.js";

/** @import { Block } from "../history.js" */
/** @import { Attachments } from "./attachments.js" */
/** @typedef {Extract<Block, {type: "tool-result"}>} Result */

const LINES = 16;
// Some agents wrap a command's output in a Markdown fence for their own clients.
const FENCED = /^(`{3,})\w*\n([^]*)\n\1$/;

/** @param {string} text */
function outputBox(text) {
  const output = text.trimEnd();
  // A progress bar rewrites its line with carriage returns, and each step is shown on a line of its own.
  const lines = (output.match(FENCED)?.[2] ?? output).replace(/\r+\n?/g, "\n");
  return excerpt(h("pre", { class: "verbatim" }), lines, LINES, ansiNodes);
}

/** @param {string} patch */
export const diffBox = (patch) => excerpt(h("pre", { class: "verbatim diff" }), patch, LINES, diffNodes);

/** The change to a file that an agent of the gateway reported, if the block is one. @param {Block} block */
export function reportedChange(block) {
  if (block.type !== "data" || !isObject(block.value) || block.value.type !== "diff") return undefined;
  const { path, oldText, newText } = block.value;
  if (typeof path !== "string" || typeof newText !== "string") return undefined;
  return { path, oldText: typeof oldText === "string" ? oldText : "", newText };
}

/** @param {Block} block @param {Attachments} attachments @returns {Element[]} */
export function outputNodes(block, attachments) {
  const change = reportedChange(block);
  if (change) return [diffBox(`*** Update File: ${change.path}\n${diff(change.oldText, change.newText)}`)];
  switch (block.type) {
    case "text":
    case "reasoning":
      return block.text.trim() ? [outputBox(block.text)] : [];
    case "image":
      return [attachments.image(block.url)];
    case "file":
      return [attachments.file(block)];
    case "tool-result":
      return block.content.flatMap((inner) => outputNodes(inner, attachments));
    default:
      return [outputBox(JSON.stringify(block.type === "data" ? block.value : block, null, 2))];
  }
}

/** @param {Block} block @returns {boolean} */
export function isBlank(block) {
  if (block.type === "tool-result") return block.content.every(isBlank);
  return (block.type === "text" || block.type === "reasoning") && !block.text.trim();
}
