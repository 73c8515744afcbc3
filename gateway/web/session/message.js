// What one stored message looks like.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { href } from "../route.js";
import { isPrompt, textOf } from "./history.js";
import { copyButton } from "./markdown.js";

/** @import { Block, Item, Message } from "./history.js" */
/** @import { Markdown } from "./markdown.js" */
/** @import { Edits } from "./edits.js" */
/** @import { Attachments } from "./attachments.js" */
/** @typedef {{markdown: Markdown, attachments: Attachments}} Renderers */

const HINT_LENGTH = 120;

/** @param {string} label @param {string} hint */
export const foldFrame = (label, hint = "") =>
  h(
    "details",
    { class: "fold" },
    h(
      "summary",
      {},
      h("span", { class: "fold-label" }, label),
      h("span", { class: "fold-hint" }, hint.slice(0, HINT_LENGTH)),
    ),
  );

/** A collapsed section, whose content is built when it is first opened. @param {string} label @param {string} hint @param {() => Promise<Node[]> | Node[]} fill */
function fold(label, hint, fill) {
  const frame = foldFrame(label, hint);
  frame.addEventListener("toggle", async () => frame.append(h("div", { class: "fold-body" }, ...(await fill()))), {
    once: true,
  });
  return frame;
}

/** @param {string} text */
const verbatim = (text) => h("pre", { class: "verbatim" }, text);

/** @param {Extract<Block, {type: "tool-call"}>} call */
function toolCall(call) {
  const frame = fold(`Tool call: ${call.name}`, call.arguments, () => [verbatim(call.arguments)]);
  frame.dataset.call = call.id;
  const session = call.meta?.subagentSessionId;
  if (typeof session === "string") {
    frame.firstElementChild?.append(h("a", { class: "badge", href: href({ session }) }, "Open subagent"));
  }
  return frame;
}

/** @param {Block} block @param {Renderers} renderers @returns {Promise<Node> | Node} */
function blockNode(block, renderers) {
  const { markdown, attachments } = renderers;
  switch (block.type) {
    case "text":
      return markdown.render(block.text);
    case "reasoning":
      return fold("Reasoning", "", async () => [await markdown.render(block.text)]);
    case "image":
      return attachments.image(block.url);
    case "file":
      return attachments.file(block);
    case "tool-call":
      return toolCall(block);
    case "tool-result": {
      const hint = block.content.find((inner) => inner.type === "text")?.text ?? block.code ?? "";
      const fill = () =>
        Promise.all(block.content.map((b) => (b.type === "text" ? verbatim(b.text) : blockNode(b, renderers))));
      const frame = fold(block.isError ? "Tool error" : "Tool result", hint, fill);
      frame.classList.toggle("failed", Boolean(block.isError));
      return frame;
    }
    default:
      return fold("Data", "", () => [verbatim(JSON.stringify(block.value, null, 2))]);
  }
}

/** @param {Message} message @param {Renderers} renderers @param {boolean} unfolded */
export async function messageBody(message, renderers, unfolded) {
  const blocks = () => Promise.all(message.content.map((block) => blockNode(block, renderers)));
  const injected = message.role === "system" || (message.role === "user" && !isPrompt(message));
  const label = message.role === "system" ? "System" : `Context: ${message.source?.kind}`;
  const nodes = injected && !unfolded ? [fold(label, textOf(message), blocks)] : await blocks();
  return h("div", { class: "message-body" }, ...(nodes.length ? nodes : [h("p", { class: "aside" }, "Empty message")]));
}

/** @param {Item} item @param {Renderers} renderers @param {Edits} edits @param {boolean} sought */
export async function messageRow(item, renderers, edits, sought) {
  const { message, version } = item;
  const [body, edited] = await Promise.all([
    messageBody(message, renderers, false),
    version > 1 && edits.history.versions(message.id).then((versions) => versions.length > 1),
  ]);
  /** @param {"edit" | "trash"} name @param {string} label @param {() => void} onclick */
  const action = (name, label, onclick) =>
    h(
      "button",
      { type: "button", class: "icon-button changes", "aria-label": label, title: label, onclick },
      icon(name),
    );
  const text = textOf(message);
  const marks = [];
  if (message.interrupted) marks.push(h("span", { class: "badge" }, "Interrupted"));
  if (message.meta?.finishReason === "length") marks.push(h("span", { class: "badge" }, "Cut off at the length limit"));
  if (edited) {
    const onclick = () => edits.showVersions(item);
    marks.push(h("button", { type: "button", class: "badge", title: "See its versions", onclick }, "Edited"));
  }
  const actions = h(
    "div",
    { class: "message-actions" },
    ...(text
      ? [copyButton("Copy message", () => text), action("edit", "Edit message", () => edits.edit(item))]
      : []),
    action("trash", "Remove message", () => edits.remove(message)),
  );
  const prompt = isPrompt(message);
  const compact = !prompt && !marks.length && [...body.children].every((child) => child.matches(".fold"));
  // Collapsed sections are opened, because the search may have matched inside a tool result or injected context.
  if (sought) for (const folded of body.querySelectorAll("details")) folded.open = true;
  const kind = `message ${prompt ? "prompt" : message.role}${compact ? " compact" : ""}${sought ? " sought" : ""}`;
  return h(
    "article",
    { class: kind, "data-id": message.id, "aria-label": prompt ? "You" : message.role },
    body,
    h("div", { class: "message-foot" }, ...marks, actions),
  );
}
