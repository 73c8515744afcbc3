// The writes that the reader can ask for. Each change to the history sends `baseSeq`, so that it cannot overwrite a
// newer one, and most can be undone.

import { button } from "../../controls.js";

/** @import { Block, History, Item, Message } from "../history.js" */

/**
 * JavaScript rounds such a number as it reads it, and writing the message back would store that.
 * @param {unknown} value
 * @returns {boolean}
 */
function hasRoundedInteger(value) {
  if (typeof value === "number")
    return Number.isInteger(value) && !Number.isSafeInteger(value) && Math.abs(value) <= 2 ** 64;
  return typeof value === "object" && value !== null && Object.values(value).some(hasRoundedInteger);
}

export class Commands {
  /** @type {HTMLElement | undefined} */
  #undoOffer;
  #history;
  #client;
  #turn;
  #chooser;
  #feedback;
  #onRestored;

  /**
   * @param {History} history
   * @param {import("../turn.js").Turn} turn
   * @param {import("../compose/chooser.js").Chooser} chooser
   * @param {import("../notices.js").Feedback} feedback
   * @param {() => Promise<unknown>} onRestored The branch that was being read has become the history.
   */
  constructor(history, turn, chooser, feedback, onRestored) {
    this.#history = history;
    this.#client = history.client;
    this.#turn = turn;
    this.#chooser = chooser;
    this.#feedback = feedback;
    this.#onRestored = onRestored;
  }

  /** Resolves to whether the prompt was stored. @param {Block[]} content */
  send(content) {
    const { sessionId, seq } = this.#history;
    // Another window may have prompted the same blank session, and `baseSeq` makes the gateway refuse ours if so.
    const guard = this.#turn.number === 0 ? { baseSeq: seq } : {};
    return this.#feedback.explainFailure("Your message was not sent", async () => {
      await this.#restoreBranch();
      await this.#client.call("session.prompt", { sessionId, content, ...this.#chooser.params, ...guard });
      this.#feedback.clear();
    });
  }

  stop() {
    return this.#feedback.explainFailure("The reply was not stopped", () => this.#stopTurn(this.#turn.number));
  }

  /** @param {string} approvalId @param {string} optionId */
  approve(approvalId, optionId) {
    const params = { sessionId: this.#history.sessionId, approvalId, optionId };
    return this.#feedback.explainFailure("Your answer was not taken", () =>
      this.#client.call("session.approve", params),
    );
  }

  /** Has the last prompt answered again. */
  retry() {
    const guards = this.#guards(this.#history.seq);
    this.#feedback.clear();
    return this.#feedback.explainFailure("The prompt was not sent again", async () => {
      if (this.#turn.unattended) await this.#stopTurn(this.#turn.number);
      await this.#client.call("session.retry", { ...guards, ...this.#chooser.params });
    });
  }

  /** @param {string[]} messageIds */
  remove(messageIds) {
    const before = this.#history.seq;
    return this.#feedback.explainFailure("The message was not removed", async () => {
      const { seq } = await this.#client.call("history.retract", { ...this.#guards(before), messageIds });
      this.#offerUndo("Message removed", () => this.#restore(before, seq));
    });
  }

  continueBranch() {
    return this.#feedback.explainFailure("The branch was not restored", () => this.#restoreBranch());
  }

  /** @param {Item} current @param {Item} version @param {number} before */
  restoreVersion(current, version, before) {
    return this.#feedback.explainFailure("The version was not restored", async () =>
      this.overwrite(await this.#history.inline(current), await this.#history.inline(version), before),
    );
  }

  /** @param {Message} old @param {Message} message @param {number} before */
  async overwrite(old, message, before) {
    if (hasRoundedInteger(message))
      throw new Error("This message holds a number that the page cannot write back exactly.");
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
      await this.#stopTurn(turn);
      await this.#restore(before, await this.#history.nextEnd(seq));
    });
  }

  /** After a redaction an undo could write back the text that was removed, and on another branch it would confuse. */
  withdrawUndo() {
    this.#undoOffer?.remove();
  }

  /** Makes the branch that is being read the history. */
  async #restoreBranch() {
    const { asOfSeq, steps } = this.#history;
    if (asOfSeq === null) return;
    // A restore keeps what it displaces as one branch. Going by way of each pager leaves a branch at every one of them.
    let { seq } = this.#history;
    for (const wanted of new Set([...steps.flatMap((step) => step.ways[step.shown] ?? []), asOfSeq])) {
      ({ seq } = await this.#restore(wanted, seq));
    }
    await this.#onRestored();
  }

  /** @param {number} asOfSeq @param {number} baseSeq */
  #restore(asOfSeq, baseSeq) {
    return this.#client.call("history.restore", { ...this.#guards(baseSeq), asOfSeq });
  }

  /** @param {number} turn */
  #stopTurn(turn) {
    return this.#client.call("session.stop", { sessionId: this.#history.sessionId, turn });
  }

  /** @param {number} baseSeq */
  #guards(baseSeq) {
    return { sessionId: this.#history.sessionId, baseSeq };
  }

  /** @param {string} title @param {() => Promise<unknown>} undo */
  #offerUndo(title, undo) {
    const run = () =>
      this.#feedback.explainFailure("The edit was not undone", () => undo().then(() => this.#feedback.clear()));
    this.#undoOffer = this.#feedback.say("status", title, "", button("Undo", run));
  }
}
