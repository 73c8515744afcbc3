// Taking a turn, so that exactly one caller answers it.

import { generateId } from "ai";
import { isKind, RpcError } from "../errors.js";
import { readMessages } from "./history.js";
import { CLAIM, latestEvent, peek, RUNNER, waitingTurn } from "./log.js";
import { toUIMessages } from "./messages.js";
import { Recorder } from "./recorder.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("./index.js").ChatRequest} ChatRequest
 * @typedef {import("./messages.js").UIMessage} UIMessage
 * @typedef {import("./parts.js").Part} Part
 * @typedef {{sessionId: string, turn: number, seq: number, reply: UIMessage, stored: import("../types.js").Message[]}} Claim
 */

const TIMEOUT_MS = 60_000;

/**
 * @param {Client} client
 * @param {ChatRequest} request It comes from a browser, so it may hold anything.
 * @param {boolean} claimed The caller is a worker that has already claimed the prompt.
 * @returns {Promise<Claim | null>} Null if the turn is over or someone else has it.
 */
export async function claimTurn(client, request, claimed) {
  const { id, turn, continues } = request ?? {};
  const hasTurn = Number.isInteger(turn);
  const isWhole = continues ? hasTurn && Array.isArray(continues.toolParts) : hasTurn || turn === undefined;
  if (typeof id !== "string" || !isWhole)
    throw new RpcError("invalid_params", "this is not a request from a GatewayTransport");
  try {
    return await (continues
      ? claimNextTurn(client, id, Number(turn), continues)
      : claimPrompt(client, id, turn, claimed));
  } catch (error) {
    if (isKind(error, "conflict", "turn_open", "turn_closed")) return null;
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
 * @param {NonNullable<ChatRequest["continues"]>} continues
 * @returns {Promise<Claim | null>}
 */
async function claimNextTurn(client, sessionId, turn, { messageId, toolParts }) {
  const state = await peek(client, sessionId);
  if (state.turn >= turn) return null;
  const stored = await readMessages(client, sessionId, { limit: 10, asOfSeq: state.seq });
  const before = toUIMessages(stored).at(-1);
  if (before?.role !== "assistant" || before.id !== messageId) {
    throw new RpcError("invalid_params", "only the chat's last reply can be continued");
  }
  const sent = /** @type {Part[]} */ (toolParts);
  const parts = before.parts.map((part) =>
    withAnswer(
      part,
      sent.findLast((one) => one?.toolCallId === part.toolCallId),
    ),
  );
  const reply = { ...before, parts };
  const recorder = new Recorder(before, stored);
  /** @type {any[]} */
  const events = [
    { type: "turn/start", data: { runner: RUNNER, timeoutMs: TIMEOUT_MS } },
    ...recorder.answered(reply),
    { type: CLAIM, data: { messageId, continues: true } },
  ];
  const params = { sessionId, baseSeq: state.seq, events: events.map((event) => ({ ...event, turn })) };
  return { sessionId, turn, seq: (await client.call("session.append", params)).seq, reply, stored };
}

/**
 * The browser may answer only what the stored reply is waiting for. It cannot change a tool's input or a result, nor
 * give the output of a tool that needs approval.
 * @param {Part} part
 * @param {Part} [sent]
 * @returns {Part}
 */
function withAnswer(part, sent) {
  const { id, approved, reason } = sent?.approval ?? {};
  if (part.state === "approval-requested" && id === part.approval.id && typeof approved === "boolean") {
    const approval = { ...part.approval, approved, reason: typeof reason === "string" ? reason : undefined };
    return { ...part, state: "approval-responded", approval };
  }
  if (part.state !== "input-available" || part.providerExecuted) return part;
  if (sent?.state === "output-available") return { ...part, state: sent.state, output: sent.output };
  if (sent?.state === "output-error") return { ...part, state: sent.state, errorText: String(sent.errorText) };
  return part;
}
