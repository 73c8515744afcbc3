// The dialog in which a message is edited. What is typed there is kept until it is saved or discarded.

import { button, isEnter, openDialog } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { isKind } from "../../errors.js";
import { Kept } from "../../redraw.js";
import { toast } from "../../toasts.js";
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
  element = h("div", { class: "unsaved-edits" });
  /** @type {Kept<HTMLElement>} */
  #notices = new Kept();
  /** The id of the message whose dialog is open. @type {string | null} */
  #editing = null;
  #history;
  #commands;

  /** @param {History} history @param {import("./commands.js").Commands} commands */
  constructor(history, commands) {
    this.#history = history;
    this.#commands = commands;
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
      input.readOnly = true; // What was typed now would be lost when the dialog closes.
      try {
        const old = await this.#history.inline(item);
        const changed = withText(old, input.value);
        await (resend ? this.#commands.resend(changed, before) : this.#commands.overwrite(old, changed, before));
        finish();
      } catch (error) {
        problem.replaceChildren(explain(error));
        if (isKind(error, "conflict")) await catchUp();
      }
      input.readOnly = false;
    };
    // Another Save will go through, so the reader must first see what it would replace.
    const catchUp = async () => {
      before = this.#history.seq;
      const current = (await this.#history.find(message.id, 0, before))?.items[0];
      if (!current) {
        this.#moveToComposer(message.id, input.value);
        return dialog.close();
      }
      if (textOf(current.message) !== textOf(item.message)) {
        problem.append(" Saving again replaces what this message now says: ", h("q", null, textOf(current.message)));
      }
      item = current;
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
    arrange(
      this.element,
      ids.map((id) => this.#notices.get(id, () => draw(id))),
    );
    this.#notices.sweep();
  }

  /** @param {string} messageId */
  async #resume(messageId) {
    const item = (await this.#history.find(messageId, 0))?.items[0];
    if (item) this.edit(item);
    else this.#moveToComposer(messageId, this.#unsaved.get(messageId) ?? "");
  }

  /** @param {string} messageId One that is no longer in the history. @param {string} text */
  #moveToComposer(messageId, text) {
    const { sessionId } = this.#history;
    writeUnsent(sessionId, { text: [readUnsent(sessionId).text, text].filter(Boolean).join("\n\n") });
    this.#keep(messageId, undefined);
    toast("That message has been removed, so your text is now in the message box.");
  }
}
