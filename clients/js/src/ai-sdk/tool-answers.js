// The outputs and approvals that a browser has for a reply's tools, and which of them the stored reply takes. No I/O.

import { hasResult, isTool } from "./parts.js";

/**
 * @typedef {import("./messages.js").UIMessage} UIMessage
 * @typedef {import("./parts.js").Part} Part
 * @typedef {NonNullable<import("./index.js").ChatRequest["continues"]>} ToolAnswers
 */

/** @param {UIMessage} reply */
export const hasAnswers = (reply) => reply.parts.some((part) => hasResult(part) || part.state === "approval-responded");

/**
 * Unanswered calls are included, so that one which reuses an earlier call's id does not get that call's output.
 * @param {UIMessage} reply As the browser has it.
 * @returns {ToolAnswers}
 */
export function answersOf(reply) {
  const toolParts = reply.parts.filter(isTool).map(({ toolCallId, state, output, errorText, approval }) => {
    return { toolCallId, state, output, errorText, approval };
  });
  return { messageId: reply.id, toolParts };
}

/**
 * @param {UIMessage} reply As it is stored.
 * @param {ToolAnswers} answers
 * @returns {UIMessage} A part that takes no answer is the same object as before.
 */
export function withAnswers(reply, { toolParts }) {
  const sent = new Map(/** @type {Part[]} */ (toolParts).map((part) => [part?.toolCallId, part]));
  return { ...reply, parts: reply.parts.map((part) => withAnswer(part, sent.get(part.toolCallId))) };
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
