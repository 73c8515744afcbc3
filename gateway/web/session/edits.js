// Edits to the history, and their undo. Each write sends `baseSeq`, so that it cannot overwrite a newer change.

import { h, report } from "../dom.js";
import { isSubmit } from "./composer.js";
import { isKind, isPrompt, reasonOf, textOf } from "./history.js";
import { messageBody } from "./message.js";
import { button, notice } from "./notices.js";

/** @import { History, Item, Message } from "./history.js" */
/** @import { Renderers } from "./message.js" */

/** `crypto.randomUUID` is missing on a page served over plain HTTP from another machine. */
export const newOpId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {unknown} error */
export function explain(error) {
  if (isKind(error, "conflict")) return "The conversation has changed in the meantime, so it was left as it is.";
  return isKind(error, "turn_open") ? "A reply is in progress. Wait for it, or stop it." : reasonOf(error);
}

/** The new text takes the place of the first text block; images and the like stay. @param {Message} message @param {string} text */
function withText(message, text) {
  const first = message.content.findIndex((block) => block.type === "text");
  const content = message.content
    .map((block, at) => (at === first ? { ...block, text } : block))
    .filter((block, at) => at === first || block.type !== "text");
  return { ...message, content };
}

export class Edits {
  /** @type {HTMLDialogElement | undefined} */
  #openDialog;
  /** @type {HTMLElement | undefined} */
  #undoOffer;

  /**
   * @param {History} history
   * @param {Renderers} renderers
   * @param {import("./chooser.js").Chooser} chooser
   * @param {(notice?: HTMLElement) => void} say
   */
  constructor(history, renderers, chooser, say) {
    this.history = history;
    this.client = history.client;
    this.renderers = renderers;
    this.chooser = chooser;
    this.say = say;
    history.closed.addEventListener("abort", () => this.abandon());
  }

  /** After a redaction, a dialog may still show the text that was removed, and an undo could write it back. */
  abandon() {
    this.#openDialog?.close();
    this.#undoOffer?.remove();
  }

  /** @param {Message} message */
  async remove(message) {
    const before = this.history.seq;
    await this.#attempt("The message was not removed", async () => {
      const { seq } = await this.client.call("history.retract", { ...this.#guards(before), messageIds: [message.id] });
      this.#offerUndo("Message removed", () => this.#restore(before, seq));
    });
  }

  /** @param {Item} item */
  edit(item) {
    const { message } = item;
    let before = this.history.seq;
    let busy = false;
    const input = h("textarea", { rows: "8", "aria-label": "Message text" });
    input.value = textOf(message);
    const problem = h("p", { class: "problem", role: "alert" });
    /** @param {boolean} resend */
    const save = async (resend) => {
      if (busy) return;
      if (!input.value.trim()) return problem.replaceChildren("Write something, or remove the message instead.");
      busy = true;
      try {
        const old = await this.history.inline(item);
        const changed = withText(old, input.value);
        await (resend ? this.#resend(changed, before) : this.#overwrite(old, changed, before));
        dialog.close();
      } catch (error) {
        problem.replaceChildren(explain(error));
        before = this.history.seq;
      }
      busy = false;
    };
    const prompt = isPrompt(message);
    input.addEventListener("keydown", (event) => {
      if (!isSubmit(event) || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      save(prompt);
    });
    const hint = prompt
      ? "Resending removes the messages after this one. You can undo it."
      : "The earlier version is kept.";
    const dialog = this.#dialog("Edit message", [input, h("p", { class: "aside" }, hint), problem], "Cancel", [
      button("Save", () => save(false), prompt ? "" : "primary"),
      ...(prompt ? [button("Save and resend", () => save(true), "primary")] : []),
    ]);
  }

  /** Has the last prompt answered again. */
  retry() {
    const params = { ...this.#guards(this.history.seq), ...this.chooser.params };
    return this.#attempt("The message was not resent", () => this.client.call("session.retry", params));
  }

  /** @param {Item} item */
  async showVersions(item) {
    const before = this.history.seq;
    await this.#attempt("The versions could not be read", async () => {
      const versions = await this.history.versions(item.message.id);
      const sections = await Promise.all(
        versions.map(async (old, at) => {
          const restore = () => {
            dialog.close();
            return this.#attempt("The version was not restored", async () =>
              this.#overwrite(await this.history.inline(item), await this.history.inline(old), before),
            );
          };
          const action =
            at === versions.length - 1 ? h("span", { class: "badge" }, "Current") : button("Restore", restore);
          const head = h("div", { class: "version-head" }, h("h3", {}, `Version ${at + 1}`), action);
          return h("section", { class: "version" }, head, await messageBody(old.message, this.renderers, true));
        }),
      );
      const dialog = this.#dialog("Versions", sections.reverse(), "Close", []);
    });
  }

  /** @param {Message} old @param {Message} message @param {number} before */
  async #overwrite(old, message, before) {
    const { seq } = await this.client.call("history.upsert", { ...this.#guards(before), message });
    this.#offerUndo("Message edited", () => this.client.call("history.upsert", { ...this.#guards(seq), message: old }));
  }

  /** The prompt keeps its id, which makes the new text a version of it. @param {Message} prompt @param {number} before */
  async #resend({ id, content }, before) {
    const params = { ...this.#guards(before), ...this.chooser.params, replaces: id, messageId: id, content };
    const { seq, turn } = await this.client.call("session.prompt", params);
    this.#offerUndo("Message edited and resent", async () => {
      // Undo also removes the answer to the resent prompt, but nothing that came after that turn.
      await this.client.call("session.stop", { sessionId: this.history.sessionId, turn });
      await this.#restore(before, await this.history.nextEnd(seq));
    });
  }

  /** @param {number} asOfSeq @param {number} baseSeq */
  #restore(asOfSeq, baseSeq) {
    return this.client.call("history.restore", { ...this.#guards(baseSeq), asOfSeq });
  }

  /** @param {number} baseSeq */
  #guards(baseSeq) {
    return { sessionId: this.history.sessionId, baseSeq, opId: newOpId() };
  }

  /** @param {string} title @param {() => Promise<unknown>} undo */
  #offerUndo(title, undo) {
    const run = () => this.#attempt("The edit was not undone", () => undo().then(() => this.say()));
    const dismiss = button("Dismiss", () => this.say());
    this.#undoOffer = notice("status", title, "", button("Undo", run), dismiss);
    this.say(this.#undoOffer);
  }

  /** @param {string} failure @param {() => Promise<unknown>} work */
  async #attempt(failure, work) {
    try {
      await work();
    } catch (error) {
      if (this.history.closed.aborted) report(new Error(failure));
      else
        this.say(
          notice(
            "alert",
            failure,
            explain(error),
            button("Dismiss", () => this.say()),
          ),
        );
    }
  }

  /** @param {string} title @param {Node[]} content @param {string} leave @param {Node[]} buttons */
  #dialog(title, content, leave, buttons) {
    const foot = h(
      "div",
      { class: "session-dialog-foot" },
      button(leave, () => dialog.close()),
      ...buttons,
    );
    /** @type {HTMLDialogElement} */
    const dialog = h("dialog", { class: "session-dialog", "aria-label": title }, h("h2", {}, title), ...content, foot);
    dialog.addEventListener("close", () => dialog.remove());
    this.#openDialog?.close();
    this.#openDialog = dialog;
    document.body.append(dialog);
    dialog.showModal();
    return dialog;
  }
}
