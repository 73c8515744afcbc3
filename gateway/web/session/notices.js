// Notices about a session, and the place above the composer where the result of the last action is told.

import { button } from "../controls.js";
import { h } from "../dom.js";
import { isKind, reasonOf } from "../errors.js";
import { toast } from "../toasts.js";

/**
 * @param {"alert" | "status" | "note"} role
 * @param {string} title
 * @param {Node | string} detail
 * @param {Node[]} buttons
 */
export const notice = (role, title, detail, ...buttons) =>
  h(
    "div",
    { class: "session-notice", role },
    h("div", null, h("strong", null, title), detail && h("p", null, detail)),
    buttons,
  );

/** @param {number} progress */
export const preparing = (progress) =>
  notice(
    "status",
    "Preparing this session",
    `${Math.floor(progress * 100)}% of it is indexed.`,
    h("progress", { max: "1", value: String(progress), "aria-label": "Indexing" }),
  );

/** This bar shows no amount, because the gateway reads through a long log before it can report progress. */
export function opening() {
  const node = notice("status", "Opening this session", "", h("progress", { "aria-label": "Opening" }));
  node.classList.add("opening");
  return node;
}

/** @param {unknown} error */
export function explain(error) {
  if (isKind(error, "conflict")) return "The conversation has changed in the meantime, so it was left as it is.";
  return isKind(error, "turn_open") ? "A reply is in progress. Wait for it, or stop it." : reasonOf(error);
}

export class Feedback {
  element = h("div");
  #closed;

  /** @param {AbortSignal} closed */
  constructor(closed) {
    this.#closed = closed;
  }

  /** @param {"alert" | "status"} role @param {string} title @param {string} detail @param {Node[]} buttons */
  say(role, title, detail = "", ...buttons) {
    const dismiss = button("Dismiss", () => node.remove());
    /** @type {HTMLElement} */
    const node = notice(role, title, detail, ...buttons, dismiss);
    this.element.replaceChildren(node);
    // The reader may have gone to another session while the work was being done.
    if (this.#closed.aborted) toast(`${title}. ${detail}`, { error: role === "alert" });
    return node;
  }

  clear() {
    this.element.replaceChildren();
  }

  /**
   * Resolves to whether the work succeeded.
   * @param {string} failure What to say if not.
   * @param {() => Promise<unknown>} work
   */
  async explainFailure(failure, work) {
    try {
      await work();
      return true;
    } catch (error) {
      // A write whose answer was lost may have been stored, so the page must not claim that it was not.
      const title = isKind(error, "outcome_unknown") ? "The gateway did not answer" : failure;
      this.say("alert", title, explain(error));
      return false;
    }
  }
}
