// Marks the tool calls that an open turn is still waiting for.

import { h } from "../dom.js";
import { isPrompt } from "./history.js";

/** @import { Item } from "./history.js" */

/** @param {{item: Item, node: HTMLElement}[]} rows The newest rows. @returns {Set<Element>} The frames of the calls. */
function unanswered(rows) {
  const frames = new Set();
  const answered = new Set();
  for (const { item, node } of rows.toReversed()) {
    if (isPrompt(item.message)) break;
    for (const block of item.message.content) if (block.type === "tool-result") answered.add(block.callId);
    for (const frame of node.querySelectorAll("[data-call]")) {
      const id = frame.getAttribute("data-call");
      if (!answered.has(id)) frames.add(frame);
      answered.add(id); // Some models use one id again and again, and only the latest call can still run.
    }
  }
  return frames;
}

/**
 * @param {HTMLElement} list
 * @param {{item: Item, node: HTMLElement}[]} rows Empty if no turn is running.
 * @param {Set<unknown>} unapproved The ids of the calls that wait for permission.
 */
export function markRunningCalls(list, rows, unapproved) {
  const frames = unanswered(rows);
  /** @param {Element} frame */
  const label = (frame) => (unapproved.has(frame.getAttribute("data-call")) ? "Needs permission" : "Running");
  for (const mark of list.querySelectorAll(".call-running")) {
    const frame = /** @type {Element} */ (mark.closest("[data-call]"));
    if (mark.textContent !== label(frame) || !frames.delete(frame)) mark.remove();
  }
  for (const frame of frames) frame.firstElementChild?.append(h("span", { class: "badge call-running" }, label(frame)));
}
