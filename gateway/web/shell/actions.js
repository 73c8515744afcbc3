/** What can be done to a whole session. The lists learn of each result from their subscription. */

import { ask } from "../controls.js";
import { h } from "../dom.js";
import { currentRoute, go } from "../route.js";
import { report, toast } from "../toasts.js";
import { exportSession } from "./export.js";
import { fork } from "./fork.js";

/** @typedef {import("/client/index.js").Client} Client */
/** @typedef {import("/client/types.js").Summary} Summary */

/**
 * @param {Client} client
 * @param {Summary} session
 * @returns {import("../controls.js").MenuItem[]}
 */
export function sessionMenu(client, session) {
  const { sessionId, pinned, archived } = session;
  const pin = () => client.call("session.update", { sessionId, pinned: !pinned });
  return [
    { label: pinned ? "Unpin" : "Pin", icon: "pin", run: pin },
    { label: "Rename", icon: "edit", run: () => rename(client, session) },
    { label: "Fork", icon: "fork", run: () => fork(client, sessionId) },
    { label: "Export", icon: "download", run: () => exportSession(client, session) },
    { label: archived ? "Unarchive" : "Archive", icon: "archive", run: () => archive(client, sessionId, !archived) },
    { label: "Delete", icon: "trash", danger: true, run: () => remove(client, sessionId) },
  ];
}

/**
 * @param {Client} client
 * @param {Summary} session
 */
async function rename(client, { sessionId, title }) {
  const placeholder = "Leave empty to use the first prompt";
  const input = h("input", { class: "field", "aria-label": "Title", maxlength: 500, value: title, placeholder });
  // After a failure the dialog comes back, with the title as it was typed.
  while (!client.error && (await ask("Rename session", input, "Rename", "primary"))) {
    if (await client.call("session.update", { sessionId, title: input.value.trim() || null }).catch(report)) return;
  }
}

/**
 * @param {Client} client
 * @param {string} sessionId
 * @param {boolean} archived
 */
export async function archive(client, sessionId, archived) {
  await client.call("session.update", { sessionId, archived });
  const onAction = () => client.call("session.update", { sessionId, archived: !archived });
  toast(archived ? "Archived" : "Unarchived", { action: "Undo", onAction });
}

/**
 * @param {Client} client
 * @param {string} sessionId
 */
async function remove(client, sessionId) {
  const wasOpen = currentRoute().session === sessionId;
  await client.call("session.delete", { sessionId });
  if (currentRoute().session === sessionId) go({});
  const onAction = async () => {
    await client.call("session.restore", { sessionId });
    if (wasOpen) go({ session: sessionId });
  };
  toast("Moved to the trash", { action: "Undo", onAction });
}
