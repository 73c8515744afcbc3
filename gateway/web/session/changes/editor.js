// The dialog in which a message is edited. What is typed there is kept until it is saved or discarded.

import { button, isEnter, openDialog } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { onUnsentChange, readUnsent, writeUnsent } from "../../unsent.js";
import { isPrompt, textOf } from "../history.js";
import { explain, notice } from "../notices.js";

/** @import { History, Item, Message } from "../history.js" */

/**
 * The new text takes the place of the first text block; images and the like stay.
 * @param {Message} message
 * @param {string} text
 */
function withText(message, text) {
  const first = message.content.findIndex((block) => block.type === "text");
  const content = message.content
    .map((block, at) => (at === first ? { ...block, text } : block))
    .filter((block, at) => at === first || block.type !== "text");
  return { ...message, content };
}

export class Editor {
  /** A notice for each edit that was left unsaved. */
  element = h("div");
  /** @type {Map<string, HTMLElement>} */
  #notices = new Map();
  /** The id of the message whose dialog is open. @type {string | null} */
  #editing = null;
  #history;
  #edits;

  /** @param {History} history @param {import("./edits.js").Edits} edits */
  constructor(history, edits) {
    this.#history = history;
    this.#edits = edits;
    onUnsentChange((sessionId) => sessionId === history.sessionId && this.#showUnsaved(), history.closed);
    this.#showUnsaved();
  }

  /** @param {Item} item */
  edit(item) {
    const { message } = item;
    const prompt = isPrompt(message);
    const input = h("textarea", { class: "field", rows: "8", "aria-label": "Message text", dir: "auto" });
    input.value = this.#unsaved.get(message.id) ?? textOf(message);
    input.addEventListener("input", () =>
      this.#keep(message.id, input.value === textOf(message) ? undefined : input.value),
    );
    const problem = h("p", { class: "problem", role: "alert" });
    const finish = () => {
      this.#keep(message.id, undefined);
      dialog.close();
    };
    let before = this.#history.seq;
    /** @param {boolean} resend */
    const save = async (resend) => {
      if (!input.value.trim()) return problem.replaceChildren("Write something, or remove the message instead.");
      try {
        const old = await this.#history.inline(item);
        const changed = withText(old, input.value);
        await (resend ? this.#edits.resend(changed, before) : this.#edits.overwrite(old, changed, before));
        finish();
      } catch (error) {
        problem.replaceChildren(explain(error));
        before = this.#history.seq;
      }
    };
    const buttons = [button("Discard", finish), button("Save", () => save(false), prompt ? "" : "primary")];
    if (prompt) buttons.push(button("Save and resend", () => save(true), "primary"));
    input.addEventListener("keydown", (event) => {
      if (!isEnter(event) || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      buttons.at(-1)?.click();
    });
    const hint = prompt
      ? "Resending starts a new branch here. The old one stays, under ‹ ›."
      : "The earlier version is kept.";
    this.#editing = message.id;
    const dialog = openDialog("Edit message", [input, h("p", { class: "aside" }, hint), problem], buttons);
    dialog.addEventListener("close", () => {
      this.#editing = null;
      this.#showUnsaved();
    });
  }

  get #unsaved() {
    return new Map(Object.entries(readUnsent(this.#history.sessionId).edits ?? {}));
  }

  /** @param {string} messageId @param {string | undefined} text */
  #keep(messageId, text) {
    const edits = this.#unsaved;
    if (text === undefined) edits.delete(messageId);
    else edits.set(messageId, text);
    writeUnsent(this.#history.sessionId, { edits: Object.fromEntries(edits) });
  }

  #showUnsaved() {
    const ids = [...this.#unsaved.keys()].filter((id) => id !== this.#editing);
    const draw = (/** @type {string} */ id) =>
      notice(
        "status",
        "You have an unsaved edit",
        "",
        button("Continue", () => this.#resume(id)),
        button("Discard", () => this.#keep(id, undefined)),
      );
    this.#notices = new Map(ids.map((id) => [id, this.#notices.get(id) ?? draw(id)]));
    arrange(this.element, [...this.#notices.values()]);
  }

  /** If the message has gone meanwhile, the text moves to the composer. @param {string} messageId */
  async #resume(messageId) {
    const { sessionId } = this.#history;
    const item = (await this.#history.find(messageId, 0))?.items[0];
    if (item) return this.edit(item);
    writeUnsent(sessionId, {
      text: [readUnsent(sessionId).text, this.#unsaved.get(messageId)].filter(Boolean).join("\n\n"),
    });
    this.#keep(messageId, undefined);
  }
}
