// Storing a browser's answers to a reply's tools, which its own token may not do.

import { isKind, RpcError } from "../errors.js";
import { readLastReply } from "./history.js";
import { peek } from "./log.js";
import { Recorder } from "./recorder.js";
import { withAnswers } from "./tool-answers.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("./tool-answers.js").ToolAnswers} ToolAnswers
 */

/**
 * The last reply with the answers in it, and the events that would store them.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} asOfSeq
 * @param {ToolAnswers} answers
 */
export async function answeredReply(client, sessionId, asOfSeq, answers) {
  const { reply: before, stored } = await readLastReply(client, sessionId, asOfSeq);
  if (!before || before.id !== answers.messageId)
    throw new RpcError("invalid_params", "only the tools of the chat's last reply can be answered");
  const reply = withAnswers(before, answers);
  return { reply, stored, events: new Recorder(before, stored).answered(reply) };
}

/**
 * For a reply that a new prompt is about to follow. It is not continued, so the answers are edits outside any turn.
 * @param {Client} client
 * @param {string} sessionId
 * @param {ToolAnswers} answers
 * @returns {Promise<"stored" | "taken">}
 */
export async function storeAnswers(client, sessionId, answers) {
  const { session, seq } = await peek(client, sessionId);
  if (session.running) return "taken";
  const answered = await answeredReply(client, sessionId, seq, answers);
  /** @type {import("../types.js").NewEvent[]} */
  const events = answered.events.map(({ data }) => ({ type: "message/upsert", data }));
  try {
    if (events.length) await client.call("session.append", { sessionId, events, baseSeq: seq });
  } catch (error) {
    if (isKind(error, "conflict")) return "taken";
    throw error;
  }
  return "stored";
}
