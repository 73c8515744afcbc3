// UIMessages as the gateway's messages, and back.
//
// The SDK holds a whole reply in one message, where the gateway has one for each step and one for each tool's result.
// The first of these has the reply's id, and the others add the place of their first part to it.

import { hasResult, isCall, isProse, notesOf, toBlock, toPart, toResult, withResult } from "./parts.js";

/**
 * @typedef {import("../types.js").Message} Message
 * @typedef {import("./parts.js").Part} Part
 * @typedef {{id: string, role: "system" | "user" | "assistant", metadata?: unknown, parts: Part[]}} UIMessage
 */

/** @param {Message} message */
export const isInReply = (message) => message.role === "assistant" || message.role === "tool";

/**
 * @param {UIMessage[]} messages
 * @returns {Message[]}
 */
export function fromUIMessages(messages) {
  return messages.flatMap((message) => (message.role === "assistant" ? fromReply(message) : [fromPrompt(message)]));
}

/**
 * `session.prompt` takes nothing but blocks, so the first block carries the metadata.
 * @param {UIMessage} message
 * @returns {Message}
 */
function fromPrompt({ id, role, metadata, parts }) {
  const content = parts.map(toBlock);
  if (metadata !== undefined) {
    content[0] ??= { type: "text", text: "", meta: { aiSdk: { isFiller: true } } };
    notesOf(content[0]).metadata = metadata;
  }
  return { id, role, content };
}

/**
 * @param {UIMessage} reply
 * @returns {Message[]}
 */
function fromReply({ id, metadata, parts }) {
  const starts = stepStarts(parts);
  return starts.flatMap((start, index) => {
    const step = parts.slice(start, starts[index + 1]);
    const hasStepStart = step[0]?.type === "step-start";
    const aiSdk = { isFirst: index === 0, hasStepStart, metadata: index === starts.length - 1 ? metadata : undefined };
    const content = step.slice(hasStepStart ? 1 : 0).map(toBlock);
    /** @type {Message[]} */
    const messages = [{ id: start ? `${id}.${start}` : id, role: "assistant", content, meta: { aiSdk } }];
    for (const [offset, part] of step.entries()) {
      if (hasResult(part))
        messages.push({ id: `${id}.${start + offset}.result`, role: "tool", content: [toResult(part)] });
    }
    return messages;
  });
}

/**
 * Where each stored message begins. Text that follows a tool call begins one too, because the call's message is
 * stored while the tool runs, and a stored message takes no more chunks.
 * @param {Part[]} parts
 */
function stepStarts(parts) {
  const starts = [0];
  let hasCall = false;
  for (const [index, part] of parts.entries()) {
    if (index && (part.type === "step-start" || (hasCall && isProse(part)))) {
      starts.push(index);
      hasCall = false;
    }
    hasCall ||= isCall(part);
  }
  return starts;
}

/**
 * @param {Message[]} messages
 * @returns {UIMessage[]}
 */
export function toUIMessages(messages) {
  /** @type {UIMessage[]} */
  const converted = [];
  /** @type {Map<string, {parts: Part[], index: number}>} Where the calls that have no result yet are. */
  const calls = new Map();

  /** @param {import("../types.js").Block} block */
  const answersCall = (block) => {
    if (block.type !== "tool-result") return false;
    const call = calls.get(block.callId);
    if (call) call.parts[call.index] = withResult(call.parts[call.index], block);
    return calls.delete(block.callId);
  };

  for (const message of messages) {
    if (!isInReply(message)) {
      converted.push(toPrompt(message));
      continue;
    }
    const blocks = message.role === "tool" ? message.content.filter((block) => !answersCall(block)) : message.content;
    if (message.role === "tool" && !blocks.length) continue;
    const notes = notesOf(message);
    if (converted.at(-1)?.role !== "assistant" || notes?.isFirst)
      converted.push({ id: message.id, role: "assistant", parts: [] });
    const reply = converted[converted.length - 1];
    if (notes?.hasStepStart ?? message.role === "assistant") reply.parts.push({ type: "step-start" });
    if (notes?.metadata !== undefined) reply.metadata = notes.metadata;
    for (const block of blocks) {
      if (answersCall(block)) continue;
      if (block.type === "tool-call") calls.set(block.id, { parts: reply.parts, index: reply.parts.length });
      reply.parts.push(toPart(block, message.id));
    }
  }
  return converted;
}

/**
 * @param {Message} message
 * @returns {UIMessage}
 */
function toPrompt({ id, role, content }) {
  const parts = content.filter((block) => !notesOf(block)?.isFiller).map((block) => toPart(block, id));
  const metadata = content[0] && notesOf(content[0])?.metadata;
  return { id, role: role === "system" ? "system" : "user", parts, ...(metadata !== undefined && { metadata }) };
}
