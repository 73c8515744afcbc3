// The browser's requests to the application's route. The reply does not travel in them, but through the session.

import { ifMissing, RpcError } from "../errors.js";
import { readLastReply } from "./history.js";
import { CLAIM, eventsAfter, HEARTBEAT_MS, latestEvent, peek } from "./log.js";
import { answersOf, hasAnswers, withAnswers } from "./tool-answers.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {(request: import("./index.js").ChatRequest) => Promise<void>} Post
 */

const MISSED_HEARTBEATS = 3;

/**
 * Resolves to the route's error if that has left the turn with nobody to answer it.
 * @param {Client} client
 * @param {Post} post
 * @param {string} sessionId
 * @param {number} turn
 */
export async function askToAnswer(client, post, sessionId, turn) {
  try {
    await post({ id: sessionId, turn });
  } catch (error) {
    // A proxy may end a long request while the route is still answering.
    const claim = await latestEvent(client, sessionId, [CLAIM]).catch(() => undefined);
    const isTaken = claim?.turn >= turn;
    if (!isTaken || (await fallsSilent(client, sessionId, claim.seq))) return error;
  }
}

/**
 * Whether the turn's writer stops before the turn has ended.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} seq
 */
async function fallsSilent(client, sessionId, seq) {
  for (let missed = 0; missed < MISSED_HEARTBEATS;) {
    const before = seq;
    try {
      for await (const events of eventsAfter(client, sessionId, seq, AbortSignal.timeout(HEARTBEAT_MS))) {
        if (events.some(({ type }) => type === "turn/end")) return false;
        seq = events[events.length - 1].seq;
      }
    } catch (error) {
      if (error instanceof RpcError) return false;
    }
    missed = seq === before && client.state === "open" ? missed + 1 : 0;
  }
  return true;
}

/**
 * Sends the browser's answers to a reply's tools, and resolves once the turn that continues it has started.
 * @param {Client} client
 * @param {Post} post
 * @param {import("./follow.js").Following} following
 * @param {import("./messages.js").UIMessage} reply
 */
export async function askToContinue(client, post, { sessionId, turn, afterSeq }, reply) {
  const waiting = new AbortController();
  const checkStarted = async (/** @type {unknown} */ error) => {
    const state = await peek(client, sessionId);
    if (state.turn < turn) throw error ?? new Error("the route did not continue the reply");
  };
  post({ id: sessionId, turn, continues: answersOf(reply) })
    .then(checkStarted, checkStarted)
    .catch((error) => waiting.abort(error));
  for await (const events of eventsAfter(client, sessionId, afterSeq, waiting.signal)) {
    for (const event of events) {
      if (event.turn !== turn || ["turn/start", "tool/result", "message/upsert"].includes(event.type)) continue;
      if (event.type === CLAIM && event.data.messageId === reply.id) return;
      throw new RpcError("conflict", "the chat has changed elsewhere: load it again");
    }
  }
}

/**
 * Has the route store the answers that the last reply still waits for, and rejects unless the session then has them.
 * @param {Client} client
 * @param {Post} post
 * @param {string} sessionId
 * @param {import("./messages.js").UIMessage} reply
 */
export async function askToStore(client, post, sessionId, reply) {
  const answers = answersOf(reply);
  const isWaiting = async () => {
    const last = (await readLastReply(client, sessionId).catch(ifMissing(null)))?.reply;
    return last?.id === reply.id && withAnswers(last, answers).parts.some((part, index) => part !== last.parts[index]);
  };
  if (!hasAnswers(reply) || !(await isWaiting())) return;
  // The session decides, because the route's response may be lost after it has done its work.
  const error = await post({ id: sessionId, stores: answers }).catch((error) => error);
  if (await isWaiting()) throw error ?? new Error("the route did not store the answers to the reply's tools");
}

/**
 * Resolves when the route has answered, which is usually when the turn is over. It takes no signal, because the
 * reply must outlive the page.
 * @param {import("./index.js").TransportOptions} options
 * @param {import("ai").ChatRequestOptions} extra What was passed to `sendMessage` or the like.
 * @param {import("./index.js").ChatRequest} request
 */
export async function callRoute({ api = "", headers, body, credentials, fetch = globalThis.fetch }, extra, request) {
  const allHeaders = new Headers({ "Content-Type": "application/json" });
  for (const given of [await resolved(headers), extra.headers]) {
    new Headers(given).forEach((value, name) => allHeaders.set(name, value));
  }
  const response = await fetch(api, {
    method: "POST",
    headers: allHeaders,
    body: JSON.stringify({ ...(await resolved(body)), ...extra.body, ...request }),
    credentials: await resolved(credentials),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(text || `${api} answered HTTP ${response.status}`);
}

/** As in the SDK's own transport, an option may be a value or a function that gives one. @param {any} option */
const resolved = (option) => (typeof option === "function" ? option() : option);
