// The part of the page that shows each block of a message.

import { h } from "../../dom.js";
import { isPrompt } from "../history.js";
import { excerpt, Fold } from "./folds.js";
import { Prose } from "./markdown.js";
import { ToolCall } from "./tool-call.js";
import { isBlank, outputNodes } from "./tool-output.js";

/** @import { Block, Message } from "../history.js" */
/**
 * @typedef {object} Renderers
 * @property {import("./markdown.js").Markdown} markdown
 * @property {import("./attachments.js").Attachments} attachments
 */
/**
 * @typedef {object} Part
 * @property {Block} block
 * @property {HTMLElement} element
 * @property {() => Promise<void>} [open] Unfolds it.
 * @property {(text: string) => Promise<() => void>} [prepare] Renders a new text, and resolves to what shows it.
 */

const PROMPT_LINES = 12;

/** @param {Block} block @param {string} label @param {string} hint @param {Renderers} renderers @returns {Part} */
function foldedProse(block, label, hint, { markdown }) {
  const prose = new Prose(markdown);
  let latest = "";
  const fold = new Fold(label, hint, async () => (await prose.prepare(latest))());
  fold.body.append(prose.element);
  const prepare = async (/** @type {string} */ text) => {
    latest = text;
    return fold.isFilled ? prose.prepare(text) : () => {};
  };
  return { block, element: fold.element, open: () => fold.open(), prepare };
}

/** @param {Block} block @param {string} label @param {Renderers} renderers @returns {Part} */
function foldedOutput(block, label, { attachments }) {
  if (isBlank(block)) return { block, element: h("p", { class: "aside" }, `${label}, with no output`) };
  const fold = new Fold(label, "", (body) => body.append(...outputNodes(block, attachments)));
  return { block, element: fold.element, open: () => fold.open() };
}

/** @param {Message} message One that nobody typed, and that is no reply. */
function injectedLabel({ role, source }) {
  if (source?.kind === "compaction") return "Summary of the earlier conversation";
  if (role === "system") return "System";
  return source?.kind === "context" ? "Context" : `Context: ${source?.kind}`;
}

/**
 * @param {Extract<Block, {type: "text"}>} block
 * @param {Message} message
 * @param {Renderers} renderers
 * @returns {Part}
 */
function textPart(block, message, renderers) {
  if (isPrompt(message)) {
    return { block, element: excerpt(h("div", { class: "prose plain", dir: "auto" }), block.text, PROMPT_LINES) };
  }
  if (message.role === "tool") return foldedOutput(block, "Tool result", renderers);
  if (message.role !== "assistant") return foldedProse(block, injectedLabel(message), block.text, renderers);
  const prose = new Prose(renderers.markdown);
  return { block, element: prose.element, prepare: (text) => prose.prepare(text) };
}

/** @param {Block} block @param {Message} message @param {Renderers} renderers @returns {Part} */
export function partFor(block, message, renderers) {
  try {
    return usualPart(block, message, renderers);
  } catch {
    // A tool's arguments can be anything, and one odd block must not make the whole session unreadable.
    return foldedOutput({ type: "data", value: block }, "Data", renderers);
  }
}

/** @param {Block} block @param {Message} message @param {Renderers} renderers @returns {Part} */
function usualPart(block, message, renderers) {
  switch (block.type) {
    case "text":
      return textPart(block, message, renderers);
    case "reasoning":
      return foldedProse(block, "Reasoning", "", renderers);
    case "image":
      return { block, element: h("div", null, renderers.attachments.image(block.url)) };
    case "file":
      return { block, element: h("div", null, renderers.attachments.file(block)) };
    case "tool-call":
      return new ToolCall(block, renderers.attachments);
    case "tool-result": // It shows only if its call is not on the page.
      return foldedOutput(block, block.isError ? "Tool error" : "Tool result", renderers);
    default:
      return foldedOutput(block, "Data", renderers);
  }
}
