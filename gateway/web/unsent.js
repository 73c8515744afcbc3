/** What has been typed but not sent. It is kept in the browser's local storage, so it outlasts the tab. */

/** @import { Block } from "./session/history.js" */
/**
 * @typedef {object} Unsent
 * @property {string} [text] The composer's text.
 * @property {{name: string, block: Block}[]} [files] The uploads that wait in the composer.
 * @property {Record<string, string>} [edits] The new text of each message that was being edited, by its id.
 */

/** @type {Set<(sessionId: string) => void>} */
const listeners = new Set();
/** What the storage had no room for. It lasts until the page is closed. @type {Map<string, Unsent>} */
const overflow = new Map();
let prefix = "sessiongate.unsent//";

/** Users of one browser may have sessions with the same id, so each has their own keys. @param {string} user */
export function keepUnsentOf(user) {
  prefix = `sessiongate.unsent/${encodeURIComponent(user)}/`;
}

/** @param {string} sessionId @returns {Unsent} */
export function readUnsent(sessionId) {
  return overflow.get(sessionId) ?? JSON.parse(localStorage.getItem(prefix + sessionId) ?? "{}");
}

/** Sets the given parts, and leaves the others. @param {string} sessionId @param {Unsent} parts */
export function writeUnsent(sessionId, parts) {
  const all = Object.entries({ ...readUnsent(sessionId), ...parts });
  const unsent = Object.fromEntries(
    all.filter(([, part]) => (typeof part === "string" ? part : Object.keys(part).length)),
  );
  try {
    if (Object.keys(unsent).length) localStorage.setItem(prefix + sessionId, JSON.stringify(unsent));
    else localStorage.removeItem(prefix + sessionId);
    overflow.delete(sessionId);
  } catch {
    localStorage.removeItem(prefix + sessionId);
    overflow.set(sessionId, unsent);
  }
  for (const listener of listeners) listener(sessionId);
}

/** @param {string} sessionId */
export function dropUnsent(sessionId) {
  writeUnsent(sessionId, { text: "", files: [], edits: {} });
}

/** @param {string} sessionId */
export const hasUnsent = (sessionId) => overflow.has(sessionId) || localStorage.getItem(prefix + sessionId) !== null;

/** The ids of the sessions that have something unsent. */
export function unsentSessionIds() {
  const stored = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  return [...stored.map((key) => key.slice(prefix.length)), ...overflow.keys()];
}

/**
 * Calls the listener on each change, in this tab or another.
 * @param {(sessionId: string) => void} listener
 * @param {AbortSignal} [until]
 */
export function onUnsentChange(listener, until) {
  listeners.add(listener);
  until?.addEventListener("abort", () => listeners.delete(listener));
}

addEventListener("storage", ({ key }) => {
  if (key?.startsWith(prefix)) for (const listener of listeners) listener(key.slice(prefix.length));
});
addEventListener("beforeunload", (event) => overflow.size && event.preventDefault());
