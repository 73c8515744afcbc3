// The other ways that a conversation went, and the pager (‹ 1/2 ›) that steps through them where they part.

import { iconButton } from "../../controls.js";
import { h } from "../../dom.js";
import { isKind } from "../../errors.js";
import { report } from "../../toasts.js";
import { textOf } from "../history.js";

/** @import { Branch } from "/client/types.js" */
/** @import { History, Message } from "../history.js" */
/**
 * A place where the conversation parts.
 * @typedef {object} Junction
 * @property {string | null} afterId The last message that all ways share.
 * @property {(number | null)[]} ways The `seq` that shows each one, oldest first. Null is the present history.
 * @property {number} shown
 * @property {string} label
 * @property {boolean} ofPrompt
 */

const [FEW, MANY] = [20, 200];
/** @type {Record<string, string>} */
const LABELS = {
  edit: "Edited",
  retry: "Regenerated",
  "unfinished retry": "Another try was left unfinished",
  restore: "Switched",
  discard: "Discarded",
  abandoned: "Rewound",
  import: "Rewound",
};

/** Why a branch left the history. @param {Branch} branch */
export const labelOf = ({ reason }) => (reason && Object.hasOwn(LABELS, reason) ? LABELS[reason] : "Removed");

/** An edited prompt may keep its id, so the text is compared too. @param {Branch} branch @param {Message} [message] */
function beginsWith(branch, message) {
  const bare = (/** @type {string} */ text) => text.replace(/[\s…]/g, "");
  return (
    branch.firstMessageId === message?.id &&
    (branch.role !== "user" || bare(textOf(message)).startsWith(bare(branch.preview)))
  );
}

export class Branches {
  /** By their `seq`. @type {Map<number, Branch>} */
  #known = new Map();
  /** Oldest first, by the message that they follow. @type {Map<string | null, Branch[]>} */
  #after = new Map();
  #history;
  #onStep;

  /** @param {History} history @param {(step: Junction, button: string) => unknown} onStep */
  constructor(history, onStep) {
    this.#history = history;
    this.#onStep = onStep;
  }

  /**
   * Reads the latest branches. Any others are read afterwards, so that a session with thousands opens at once.
   * @param {() => void} onMore
   */
  async open(onMore) {
    const known = (this.#known = new Map());
    let page = await this.#history.branches(null, MANY);
    this.#add(page.items);
    const readOn = async () => {
      while (page.nextCursor && !this.#history.closed.aborted) {
        page = await this.#history.branches(page.nextCursor, MANY);
        if (known !== this.#known) return;
        this.#add(page.items);
        onMore();
      }
    };
    readOn().catch((error) => isKind(error, "conflict") || isKind(error, "not_found") || report(error));
  }

  /** Reads those that were made since. A branch never changes. */
  async update() {
    /** @type {string | null} */
    let cursor = null;
    do {
      const { items, nextCursor } = await this.#history.branches(cursor, FEW);
      cursor = items.some((branch) => this.#known.has(branch.seq)) ? null : nextCursor;
      this.#add(items);
    } while (cursor);
  }

  /** @param {Branch[]} branches */
  #add(branches) {
    for (const branch of branches) this.#known.set(branch.seq, branch);
    const oldestFirst = [...this.#known.values()].sort((a, b) => a.seq - b.seq);
    this.#after = Map.groupBy(oldestFirst, (branch) => branch.afterMessageId);
  }

  /** The branches that began with a message, oldest first. @param {string} messageId */
  beginningAt(messageId) {
    return [...this.#after.values()].flat().filter((branch) => branch.firstMessageId === messageId);
  }

  /**
   * @param {string | null} afterId
   * @param {Message} [next] The message that is shown after it.
   * @returns {Junction | undefined}
   */
  at(afterId, next) {
    const all = this.#after.get(afterId);
    if (!all) return undefined;
    const { asOfSeq, steps } = this.#history;
    const stepped = steps.find((step) => step.afterId === afterId);
    if (stepped) return stepped;
    // A branch that was restored and left again is listed again. It keeps its position, and its latest state counts.
    const branches = [...new Map(all.map((branch) => [`${branch.firstMessageId} ${branch.preview}`, branch])).values()];
    /** @type {(number | null)[]} */
    const ways = branches.map((branch) => branch.seq);
    const listed = branches.findIndex((branch) => beginsWith(branch, next));
    const shown = listed < 0 ? ways.length : listed;
    ways[shown] = asOfSeq;
    if (ways.length < 2) return undefined;
    const other = /** @type {Branch} */ (branches.findLast((_, at) => at !== shown));
    const cause = all.findLast((branch) => branch.reason !== "restore") ?? other;
    return { afterId, ways, shown, label: labelOf(cause), ofPrompt: other.role === "user" };
  }

  /** @param {Junction} junction */
  pager = (junction) => {
    const { afterId, ways, shown, label, ofPrompt } = junction;
    /** @param {"chevron-left" | "chevron-right"} name @param {string} text @param {number} to */
    const step = (name, text, to) => {
      const button = iconButton(name, text, () => {
        return to in ways && this.#onStep({ ...junction, shown: to }, text);
      });
      button.ariaDisabled = String(!(to in ways));
      return button;
    };
    return h(
      "div",
      {
        class: `pager${ofPrompt ? " of-prompt" : ""}`,
        role: "group",
        "aria-label": "Branches",
        "data-after": afterId ?? "",
      },
      h("span", null, label),
      step("chevron-left", "Previous branch", shown - 1),
      h("span", { class: "pager-count" }, `${shown + 1}/${ways.length}`),
      step("chevron-right", "Next branch", shown + 1),
    );
  };
}
