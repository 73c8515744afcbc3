// Which calls may be sent twice.

import { READ_ONLY, TAKE_OP_ID } from "./methods.js";

/** @typedef {"read" | "repeatable" | "once"} Safety */

/** We avoid `crypto.randomUUID`, because browsers offer it only to secure pages. */
function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * Add the id that makes a retry harmless, where there is one.
 * @param {string} method
 * @param {Record<string, any>} params
 * @returns {{params: Record<string, any>, safety: Safety}}
 */
export function prepare(method, params) {
  /** @param {string} name */
  const identified = (name) => ({ ...params, [name]: params[name] ?? newId() });
  if (READ_ONLY.has(method)) return { params, safety: "read" };
  if (TAKE_OP_ID.has(method)) return { params: identified("opId"), safety: "repeatable" };
  if (method === "session.create") return { params: identified("sessionId"), safety: "repeatable" };
  // A fork is retried only under an id that we made. If the caller's id turned out to be in use, we could not tell
  // whether our first attempt or someone else had made that session.
  if (method === "session.fork" && params.newSessionId == null) {
    return { params: identified("newSessionId"), safety: "repeatable" };
  }
  return { params, safety: method === "session.stop" && params.turn != null ? "repeatable" : "once" };
}

/**
 * The pause after this many failures in a row. It varies, so that clients do not all return at once.
 * @param {number} failures
 */
export function backOff(failures) {
  return Math.min(100 * 2 ** failures, 5000) * (0.5 + Math.random() / 2);
}
