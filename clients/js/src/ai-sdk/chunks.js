// Making the chunks from which the SDK builds a message.

import { isProseDelta } from "./log.js";
import { hasResult, isProse, isTool, toolName } from "./parts.js";

/**
 * @typedef {import("./log.js").Chunk} Chunk
 * @typedef {import("./parts.js").Part} Part
 */

/**
 * Deltas that follow each other are joined, so that a long reply is stored in few events and replayed in few renders.
 * @param {Chunk[]} chunks
 * @param {Chunk} chunk
 */
export function addChunk(chunks, chunk) {
  const last = chunks.at(-1);
  if (last?.type === chunk.type && isProseDelta(chunk) && last.id === chunk.id && !chunk.providerMetadata) {
    chunks[chunks.length - 1] = { ...last, delta: last.delta + chunk.delta };
  } else if (last?.type === "tool-input-delta" && last.type === chunk.type && last.toolCallId === chunk.toolCallId) {
    chunks[chunks.length - 1] = { ...last, inputTextDelta: last.inputTextDelta + chunk.inputTextDelta };
  } else {
    chunks.push(chunk);
  }
}

/**
 * @param {Part} part
 * @returns {Chunk[]}
 */
export function chunksOf(part) {
  if (part.type === "step-start") return [{ type: "start-step" }];
  if (isTool(part)) return [...callChunks(part), ...approvalChunks(part), ...resultChunks(part)];
  if (!isProse(part)) return [part];
  const { type, id = type, text, providerMetadata, citations } = part;
  return [
    { type: `${type}-start`, id, providerMetadata },
    { type: `${type}-delta`, id, delta: text },
    { type: `${type}-end`, id, citations },
  ];
}

/** @param {Part} part @returns {Chunk[]} */
function callChunks(part) {
  const { toolCallId, input, title, toolMetadata, providerExecuted, callProviderMetadata } = part;
  const call = {
    toolCallId,
    toolName: toolName(part),
    dynamic: part.type === "dynamic-tool",
    title,
    toolMetadata,
    providerExecuted,
  };
  const start = { ...call, type: "tool-input-start", providerMetadata: callProviderMetadata };
  if (part.state === "input-streaming") return [start];
  if (!hasResult(part)) return [start, { ...call, type: "tool-input-available", input }];
  // That chunk would make the page run the tool again. A delta sets the input too, and an output ends the deltas.
  const delta = { type: "tool-input-delta", toolCallId, inputTextDelta: JSON.stringify(input) ?? "" };
  return [start, delta, { type: "tool-output-available", toolCallId }];
}

/** @param {Part} part @returns {Chunk[]} */
function approvalChunks({ toolCallId, approval }) {
  if (!approval) return [];
  const { id: approvalId, approved, reason, requestReason, descriptor, ...rest } = approval;
  const request = {
    ...rest,
    type: "tool-approval-request",
    approvalId,
    toolCallId,
    reason: requestReason,
    approvalDescriptor: descriptor,
  };
  return approved === undefined
    ? [request]
    : [request, { type: "tool-approval-response", approvalId, approved, reason }];
}

/** @param {Part} part @returns {Chunk[]} */
export function resultChunks({ state, toolCallId, output, errorText, preliminary, resultProviderMetadata }) {
  if (!state.startsWith("output-")) return [];
  return [
    { type: `tool-${state}`, toolCallId, output, errorText, preliminary, providerMetadata: resultProviderMetadata },
  ];
}
