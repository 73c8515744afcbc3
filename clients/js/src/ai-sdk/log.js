// This adapter's own events, and finding and following a turn in a session's log.

import { RpcError } from "../errors.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("../types.js").Event} Event
 * @typedef {{type: string, [field: string]: any}} Chunk One of the SDK's UIMessageChunks.
 */

/** Says that `answerChat` has taken the turn. Its data is `{messageId, continues}`. */
export const CLAIM = "x-ai-sdk-claim";
/** Its data is a chunk. A delta with no text stands for the `assistant/chunk` events that follow it. */
export const CHUNK = "x-ai-sdk-chunk";
/** The `runner` of a turn that continues a reply after the browser has answered its tools. */
export const RUNNER = "ai-sdk";
/** `answerChat` writes something at least this often. */
export const HEARTBEAT_MS = 10_000;

/** @param {Chunk} chunk */
export const isProseDelta = (chunk) => chunk.type === "text-delta" || chunk.type === "reasoning-delta";

/**
 * A read of a damaged log gives what comes before the damage, which must not be taken for the whole chat.
 * @template {{damage?: import("../types.js").Damage | null}} T
 * @param {T} result
 */
export function undamaged(result) {
  const { damage } = result;
  if (damage) throw new RpcError(damage.kind, `the chat cannot be read to its end: ${damage.cause}`);
  return result;
}

/**
 * A damaged session's state is as of the damage, so it may even look empty. Only a read says what the damage is.
 * @param {Client} client
 * @param {string} sessionId
 */
export async function peek(client, sessionId) {
  const state = await client.call("session.peek", { sessionId });
  if (state.session.damaged) undamaged(await client.call("session.events", { sessionId, newest: true, limit: 1 }));
  return state;
}

/**
 * @param {Client} client
 * @param {string} sessionId
 * @param {string[]} types
 * @param {number} [beforeSeq]
 * @returns {Promise<any>} The event, or undefined.
 */
export async function latestEvent(client, sessionId, types, beforeSeq) {
  const found = await client.call("session.events", { sessionId, types, newest: true, beforeSeq, limit: 1 });
  return undamaged(found).events[0];
}

/**
 * The start of the latest turn, if that is open and nobody has begun to answer it.
 * @param {Client} client
 * @param {string} sessionId
 * @returns {Promise<Extract<Event, {type: "turn/start"}> | undefined>}
 */
export async function waitingTurn(client, sessionId) {
  const signsOfLife = [CLAIM, "assistant/chunk", "assistant/message", "turn/heartbeat", "turn/end"];
  const event = await latestEvent(client, sessionId, ["turn/start", ...signsOfLife]);
  return event?.type === "turn/start" ? event : undefined;
}

/**
 * The events after `afterSeq`, in batches of all that has arrived. It throws the signal's reason once that aborts.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} afterSeq
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Event[], never>}
 */
export async function* eventsAfter(client, sessionId, afterSeq, signal) {
  /** @type {Event[][]} */
  const arrived = [];
  /** @type {Error | undefined} */
  let closed;
  let wake = () => {};
  const onAbort = () => wake();
  const unsubscribe = client.subscribe(sessionId, afterSeq, {
    onEvents(events) {
      arrived.push(events);
      wake();
    },
    onClosed(error) {
      closed = error;
      wake();
    },
  });
  // Closing the client drops its subscribers without a word.
  const unwatch = client.onState(() => wake());
  signal.addEventListener("abort", onAbort);
  try {
    while (true) {
      signal.throwIfAborted();
      if (arrived.length) yield arrived.splice(0).flat();
      else if (closed ?? client.error) throw closed ?? client.error;
      else await new Promise((resolve) => (wake = () => resolve(undefined)));
    }
  } finally {
    signal.removeEventListener("abort", onAbort);
    unwatch();
    unsubscribe();
  }
}
