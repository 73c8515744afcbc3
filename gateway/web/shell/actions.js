/** What can be done to a whole session. The lists learn of each result from their subscription. */

import { h, save, toast } from "../dom.js";
import { ask } from "../controls.js";
import { titleOf } from "./labels.js";
import { currentRoute, go } from "../route.js";

/** @typedef {import("/client/index.js").Client} Client */
/** @typedef {import("/client/types.js").Summary} Summary */

const FORMATS = /** @type {const} */ ([
  ["markdown", "md", "Markdown", "For reading and pasting"],
  ["html", "html", "HTML", "One page that opens in any browser"],
  ["json", "json", "JSON", "The current messages, which can be imported"],
  ["events", "jsonl", "Event log", "Everything, removed text included"],
]);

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
    { label: "Export", icon: "download", run: () => download(client, session) },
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
  if (!(await ask("Rename session", input, "Rename", "primary"))) return;
  await client.call("session.update", { sessionId, title: input.value.trim() || null });
}

/**
 * @param {Client} client
 * @param {string} sessionId
 */
async function fork(client, sessionId) {
  const { session } = await client.call("session.fork", { sessionId });
  go({ session: session.sessionId });
  toast("Forked. You are now in the copy.");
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

/**
 * @param {Client} client
 * @param {Summary} session
 */
async function download(client, session) {
  const radios = FORMATS.map((_, at) => h("input", { type: "radio", name: "format", checked: at === 0 }));
  const choices = FORMATS.map(([, , name, use], at) => h("label", null, radios[at], name, h("small", null, use)));
  const group = h("div", { class: "choices", role: "radiogroup", "aria-label": "Format" }, choices);
  if (!(await ask("Export session", group, "Download", "primary"))) return;
  const [format, suffix] = FORMATS.find((_, at) => radios[at]?.checked) ?? FORMATS[0];
  const response = await client.exportSession(session.sessionId, format);
  save(await response.blob(), `${[...titleOf(session)].slice(0, 60).join("")}.${suffix}`);
}
