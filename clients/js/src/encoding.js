// Encodes requests so that the gateway can parse them: with well-formed text, and within its limits.

import { RpcError } from "./errors.js";

export const MAX_BYTES = 64 * 2 ** 20;
const MAX_NESTING = 100;
const REMEMBERED_OPS = 1000;
// JSON.stringify writes 1e20 as an integer, which the gateway refuses as too large. A replacer cannot give raw JSON, so
// such a number goes through it as a string with this mark, which is random so that no user's text has it.
const FLOAT_MARK = `float${Math.random().toString(36).slice(2)}:`;
const MARKED_FLOAT = new RegExp(`"${FLOAT_MARK}([^"]+)"`, "g");

/**
 * The size is checked here, because the gateway closes the connection on an oversized request and on each retry of it.
 * @param {object} request
 */
export function encode(request) {
  /** @type {Map<unknown, number>} */
  const depths = new Map();
  let json;
  try {
    json = JSON.stringify(request, function (_, value) {
      if (value && typeof value === "object") {
        const depth = (depths.get(this) ?? 0) + 1;
        if (depth > MAX_NESTING) throw new RangeError(`nesting is deeper than ${MAX_NESTING} levels`);
        depths.set(value, depth);
      }
      const isHuge = Number.isFinite(value) && (value >= 2 ** 64 || value <= -(2 ** 63));
      return isHuge ? FLOAT_MARK + value.toExponential() : value;
    }).replace(MARKED_FLOAT, "$1");
  } catch (error) {
    throw new RpcError("invalid_params", /** @type {Error} */ (error).message);
  }
  // JSON.stringify escapes a surrogate only if it is alone. An escaped backslash is matched so as to step over it.
  const text = json.replace(/\\(?:\\|ud[89a-f]..)/g, (escape) => (escape.length === 2 ? escape : "\ufffd"));
  const bytes = new TextEncoder().encode(text).length;
  if (bytes > MAX_BYTES) throw new RpcError("too_large", `the request is ${bytes} bytes, and the limit is 64 MiB`);
  return { text, bytes };
}

/** @typedef {Extract<import("./types.js").NewEvent, {type: "assistant/chunk"}>} Chunk */

/** Holds back the half of a surrogate pair that ends a chunk, until the next chunk of that draft. */
export class SurrogateBuffer {
  /** @type {Map<string, Chunk[]>} For each session, the held surrogates, each as a chunk. */
  #held = new Map();
  /** @type {Map<string, Chunk[]>} What was held before each recent `opId`, so that its retry sends the same text. */
  #before = new Map();

  /**
   * @param {string} sessionId
   * @param {any[]} events
   * @param {string} [opId]
   * @returns {{events: any[], undo(): void}} `undo` is for when the events are refused.
   */
  join(sessionId, events, opId) {
    const op = JSON.stringify([sessionId, opId]);
    const earlier = this.#before.get(op);
    if (earlier) return { events: rejoin(events, earlier).events, undo() {} };
    const before = this.#held.get(sessionId) ?? [];
    const joined = rejoin(events, before);
    this.#hold(sessionId, joined.held);
    if (opId != null) this.#before.set(op, before);
    if (this.#before.size > REMEMBERED_OPS) this.#before.delete(this.#before.keys().next().value ?? "");
    const undo = () => {
      if (this.#held.get(sessionId) !== (joined.held.length ? joined.held : undefined)) return;
      this.#hold(sessionId, before);
      this.#before.delete(op);
    };
    return { events: joined.events, undo };
  }

  /**
   * @param {string} sessionId
   * @param {Chunk[]} held
   */
  #hold(sessionId, held) {
    if (held.length) this.#held.set(sessionId, held);
    else this.#held.delete(sessionId);
  }
}

/**
 * @param {any[]} given Not yet checked: a malformed event is passed on for the gateway to refuse.
 * @param {Chunk[]} held
 */
function rejoin(given, held) {
  const events = [];
  for (const event of given) {
    const { type, turn, data } = event ?? {};
    if (turn != null) held = held.filter((half) => half.turn === turn);
    if (type === "assistant/chunk" && typeof data?.text === "string") {
      const start = held.find((half) => half.data.messageId === data.messageId && half.data.kind === data.kind);
      held = held.filter((half) => half !== start);
      let text = (start?.data.text ?? "") + data.text;
      if (/[\ud800-\udbff]/.test(text.slice(-1))) {
        held.push({ type, turn, data: { ...data, text: text.slice(-1) } });
        text = text.slice(0, -1);
      }
      events.push({ ...event, data: { ...data, text } });
      continue;
    }
    if (type === "turn/end") {
      events.push(...held); // Their other halves never came, so `encode` turns each into U+FFFD.
      held = [];
    } else if (type === "history/replace" || type === "legacy/import") {
      held = [];
    } else {
      const settled = [data?.message?.id, data?.messageIds].flat();
      held = held.filter((half) => !settled.includes(half.data.messageId));
    }
    events.push(event);
  }
  return { events, held };
}
