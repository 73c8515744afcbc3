// What the reader is told about a session that cannot be read to its end, and its repair.

import { button } from "../../controls.js";
import { h } from "../../dom.js";
import { notice } from "../notices.js";
import { describeLoss } from "../transcript/marks.js";

/** @import { Client } from "/client/index.js" */
/** @import { Damage } from "/client/types.js" */

/** @param {Damage} damage @param {boolean} showsMessages @param {() => unknown} onRepair */
export function damageNotice({ kind, cause }, showsMessages, onRepair) {
  const hidden = showsMessages ? "The messages above are intact, but any that came after them" : "Its messages";
  const node =
    kind === "unsupported"
      ? notice(
          "alert",
          "This session needs a newer release",
          `Nothing is lost. ${hidden} can be read only after an upgrade.`,
        )
      : notice(
          "alert",
          "Part of this session cannot be read",
          `${hidden} cannot be shown. A repair brings back all that it can, tells you how many were lost, ` +
            "and keeps a copy of the damaged file.",
          button("Repair", onRepair, "primary"),
        );
  node.firstElementChild?.append(h("details", null, h("summary", null, "Technical cause"), h("p", null, cause)));
  return node;
}

/** @param {Client} client @param {string} sessionId @param {import("../notices.js").Feedback} feedback */
export function repair(client, sessionId, feedback) {
  return feedback.explainFailure("The session was not repaired", async () => {
    const { repaired, lostMessages, original } = await client.call("session.repair", { sessionId });
    const where = lostMessages === 0 ? "" : " The conversation marks where.";
    if (repaired)
      feedback.say(
        "status",
        "Session repaired",
        `${describeLoss(lostMessages)}.${where} The gateway keeps the damaged copy as ${original}`,
      );
  });
}
