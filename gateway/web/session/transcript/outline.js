// The list of a session's prompts, each a link to its place.

import { button, openDialog } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { dateOf } from "../../labels.js";
import { Paged } from "../../paged.js";
import { Kept } from "../../redraw.js";
import { href } from "../../route.js";

/** @typedef {import("/client/types.js").Prompts["items"][number]} Prompt */

/**
 * @param {import("../history.js").History} history
 * @param {(messageId?: string) => unknown} visit With no id, the start.
 */
export function showOutline({ client, sessionId, asOfSeq }, visit) {
  /** @param {string} [messageId] */
  const leaveFor = (messageId) => {
    dialog.close();
    visit(messageId);
  };
  const entries = h("ol");
  const note = h("p", { class: "aside", role: "status" }, "Loading…");
  const scroller = h("div", { class: "outline" }, note);
  /** @type {Kept<HTMLElement>} */
  const drawn = new Kept();
  /** @type {Paged<Prompt> | undefined} */
  let prompts;

  /** @param {Prompt} prompt */
  function entry(prompt) {
    const { messageId, preview, time } = prompt;
    const onclick = (/** @type {MouseEvent} */ event) => {
      if (event.ctrlKey || event.metaKey) return; // That opens a new tab.
      event.preventDefault();
      leaveFor(messageId);
    };
    const text = h("span", { dir: "auto" }, preview || "(no text)");
    const link = h("a", { href: href({ session: sessionId, message: messageId }), onclick }, text);
    if (time) link.append(h("small", null, dateOf(time)));
    return h("li", null, link);
  }

  /** @param {boolean} oldest Whether the oldest come first. */
  function load(oldest) {
    order.textContent = oldest ? "Show latest first" : "Show oldest first";
    order.onclick = () => load(!oldest);
    prompts?.close();
    const onChange = () => {
      note.textContent = list.items.length ? "" : "This session has no prompts.";
      arrange(
        entries,
        list.shown.map((prompt) => drawn.get(prompt.messageId, () => entry(prompt))),
      );
      arrange(scroller, [note, entries, ...list.more]);
    };
    /** @type {Paged<Prompt>} */
    const list = new Paged(
      (cursor, limit) => client.call("history.prompts", { sessionId, asOfSeq, oldest, cursor, limit }),
      {
        onChange,
        step: 100,
      },
    );
    prompts = list;
    return list.reload();
  }

  const order = h("button", { type: "button", class: "button" });
  const first = button("First message", () => leaveFor());
  const dialog = openDialog("Outline", [scroller], [first, order, button("Close", () => dialog.close())]);
  dialog.addEventListener("close", () => prompts?.close());
  load(true).then(() => entries.querySelector("a")?.focus());
}
