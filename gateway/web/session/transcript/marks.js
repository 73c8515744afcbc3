// What happened between two messages: a turn that ended badly, a compaction, or a loss to damage.

import { h } from "../../dom.js";
import { Fold } from "../message/folds.js";
import { notice } from "../notices.js";

/** @import { CompactionMark, Gap, TurnEndMark } from "/client/types.js" */

/** @param {TurnEndMark} mark @returns {[title: string, detail: string]} */
export function describeEnd({ status, error, retry }) {
  const subject = retry ? "The new reply" : "The reply";
  if (status === "failed") return [`${subject} failed`, error ?? "No reason was given."];
  if (status === "cancelled") return [`${subject} was stopped`, ""];
  return [`${subject} was interrupted`, error ?? "The turn ended before it was complete."];
}

/** @param {TurnEndMark | CompactionMark} mark @param {import("../message/markdown.js").Markdown} markdown */
export function markRow(mark, markdown) {
  if (mark.type === "turn-end") {
    const row = notice("note", ...describeEnd(mark));
    row.classList.add("turn-end", mark.status);
    return row;
  }
  const { summary } = mark;
  const fold =
    summary?.trim() && new Fold("Summary", summary, async (body) => body.append(await markdown.render(summary)));
  const rule = h("p", null, "Compacted: from here on, the model saw a shortened conversation");
  return h("div", { class: "compaction", role: "note" }, rule, fold && fold.element);
}

/** @param {number} count */
export const messageCount = (count) => (count === 1 ? "1 message" : `${count.toLocaleString("en")} messages`);

/** @param {number | null} count Null if it is unknown. */
export function describeLoss(count) {
  const amount =
    count === null ? "An unknown number of messages" : count ? `About ${messageCount(count)}` : "No messages";
  return `${amount} ${count === 1 ? "was" : "were"} lost`;
}

/** @param {Gap} gap */
export function gapRow({ messages: lost, unchecked, repairable }) {
  const doubt = unchecked
    ? `The next ${messageCount(unchecked)} came from the damaged part, and may hold wrong text.`
    : "";
  const row = repairable
    ? notice(
        "note",
        "Messages are missing here",
        "The session's file was cut short. Run “sessiongate repair” to bring them back.",
      )
    : notice(
        "note",
        lost === 0 ? "Repaired here, with no messages lost" : `${describeLoss(lost)} here to damage`,
        doubt,
      );
  row.classList.add("gap");
  return row;
}
