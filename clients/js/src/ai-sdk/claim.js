// Taking a turn, so that exactly one caller answers it.

import { generateId } from "ai";
import { isKind, RpcError } from "../errors.js";
import { CLAIM, latestEvent, peek, RUNNER, waitingTurn } from "./log.js";
import { answeredReply } from "./store-answers.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("./index.js").ChatRequest} ChatRequest
 * @typedef {import("./messages.js").UIMessage} UIMessage
 * @typedef {{sessionId: string, turn: number, seq: number, reply: UIMessage, stored: import("../types.js").Message[]}} Claim
 */

const TIMEOUT_MS = 60_000;

/**
 * @param {Client} client
 * @param {ChatRequest} request
 * @param {boolean} claimed The caller is a worker that has already claimed the prompt.
 * @returns {Promise<Claim | null>} Null if the turn is over, someone else has it, or the chat was deleted.
 */
export async function claimTurn(client, { id, turn, continues }, claimed) {
  try {
    return await (continues
      ? claimNextTurn(client, id, Number(turn), continues)
      : claimPrompt(client, id, turn, claimed));
  } catch (error) {
    if (isKind(error, "conflict", "turn_open", "turn_closed", "not_found")) return null;
    throw error;
  }
}

/**
 * @param {Client} client
 * @param {string} sessionId
 * @param {number | undefined} wanted
 * @param {boolean} claimed
 * @returns {Promise<Claim | null>}
 */
async function claimPrompt(client, sessionId, wanted, claimed) {
  const start = await latestEvent(client, sessionId, ["turn/start"]);
  if (!start || start.turn !== (wanted ?? start.turn)) return null;
  const { turn, data } = start;
  if (data.runner?.startsWith("sessiongate:")) {
    throw new RpcError(
      "invalid_request",
      "the gateway's own model or agent answers this chat: serve without it, or use no route",
    );
  }
  const rival = claimed
    ? (await latestEvent(client, sessionId, [CLAIM]))?.turn === turn
    : !(await waitingTurn(client, sessionId));
  if (data.runner || rival) return null;
  // Callers that get this far together use one opId with different message ids, so all but one get a conflict.
  // It is the opId of `prompt.claim`, unless this caller has used that.
  const opId = claimed ? `${CLAIM}-${turn}` : `claim-turn-${turn}`;
  const messageId = generateId();
  /** @type {import("../types.js").NewEvent[]} */
  const events = [{ type: CLAIM, turn, data: { messageId } }];
  const { seq } = await client.call("session.append", { sessionId, events, opId });
  return { sessionId, turn, seq, reply: { id: messageId, role: "assistant", parts: [] }, stored: [] };
}

/**
 * Starts a turn with no prompt, and stores the browser's answers in it. Only one caller can start a given turn.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} turn
 * @param {import("./tool-answers.js").ToolAnswers} continues
 * @returns {Promise<Claim | null>}
 */
async function claimNextTurn(client, sessionId, turn, continues) {
  const state = await peek(client, sessionId);
  if (state.turn >= turn) return null;
  const { reply, stored, events: answers } = await answeredReply(client, sessionId, state.seq, continues);
  /** @type {any[]} */
  const events = [
    { type: "turn/start", data: { runner: RUNNER, timeoutMs: TIMEOUT_MS } },
    ...answers,
    { type: CLAIM, data: { messageId: reply.id, continues: true } },
  ];
  const params = { sessionId, baseSeq: state.seq, events: events.map((event) => ({ ...event, turn })) };
  return { sessionId, turn, seq: (await client.call("session.append", params)).seq, reply, stored };
}
