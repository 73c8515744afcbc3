// Changes to the history, and their undo. Each write sends `baseSeq`, so that it cannot overwrite a newer change.

import { button } from "../../controls.js";

/** @import { History, Message } from "../history.js" */

export class Edits {
  /** @type {HTMLElement | undefined} */
  #undoOffer;
  #history;
  #client;
  #chooser;
  #feedback;

  /**
   * @param {History} history
   * @param {import("../compose/chooser.js").Chooser} chooser
   * @param {import("../notices.js").Feedback} feedback
   */
  constructor(history, chooser, feedback) {
    this.#history = history;
    this.#client = history.client;
    this.#chooser = chooser;
    this.#feedback = feedback;
  }

  /** After a redaction, an undo could write back the text that was removed. */
  withdrawUndo() {
    this.#undoOffer?.remove();
  }

  /** @param {string[]} messageIds */
  remove(messageIds) {
    const before = this.#history.seq;
    return this.#feedback.attempt("The message was not removed", async () => {
      const { seq } = await this.#client.call("history.retract", { ...this.#guards(before), messageIds });
      this.#offerUndo("Message removed", () => this.restore(before, seq));
    });
  }

  /** Has the last prompt answered again. @param {number} [openTurn] A turn to stop first. */
  retry(openTurn) {
    const guards = this.#guards(this.#history.seq);
    this.#feedback.clear();
    return this.#feedback.attempt("The prompt was not sent again", async () => {
      if (openTurn) await this.#client.call("session.stop", { sessionId: guards.sessionId, turn: openTurn });
      await this.#client.call("session.retry", { ...guards, ...this.#chooser.params });
    });
  }

  /** @param {Message} old @param {Message} message @param {number} before */
  async overwrite(old, message, before) {
    const { seq } = await this.#client.call("history.upsert", { ...this.#guards(before), message });
    this.#offerUndo("Message edited", () =>
      this.#client.call("history.upsert", { ...this.#guards(seq), message: old }),
    );
  }

  /**
   * The new prompt gets a new id. As a version of the old one, it could be swapped without its answer.
   * @param {Message} prompt
   * @param {number} before
   */
  async resend({ id, content }, before) {
    const params = { ...this.#guards(before), ...this.#chooser.params, replaces: id, content };
    const { seq, turn } = await this.#client.call("session.prompt", params);
    this.#offerUndo("Message edited and resent", async () => {
      // Undo also removes the answer to the resent prompt, but nothing that came after that turn.
      await this.#client.call("session.stop", { sessionId: this.#history.sessionId, turn });
      await this.restore(before, await this.#history.nextEnd(seq));
    });
  }

  /** @param {number} asOfSeq @param {number} baseSeq */
  restore(asOfSeq, baseSeq) {
    return this.#client.call("history.restore", { ...this.#guards(baseSeq), asOfSeq });
  }

  /** @param {number} baseSeq */
  #guards(baseSeq) {
    return { sessionId: this.#history.sessionId, baseSeq };
  }

  /** @param {string} title @param {() => Promise<unknown>} undo */
  #offerUndo(title, undo) {
    const run = () =>
      this.#feedback.attempt("The edit was not undone", () => undo().then(() => this.#feedback.clear()));
    this.#undoOffer = this.#feedback.say("status", title, "", button("Undo", run));
  }
}
