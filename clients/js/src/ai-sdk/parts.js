// One part of a UIMessage as a block, and back. What a block has no field for is kept in its `meta.aiSdk`.

/**
 * @typedef {import("../types.js").Block} Block
 * @typedef {import("../types.js").ToolResultBlock} ToolResult
 * @typedef {{type: string, [field: string]: any}} Part Typed loosely, because each release of the SDK adds kinds and fields.
 */

const ID_LENGTH = 200;
const IMAGE_TYPE = /^image\/(gif|jpeg|png|webp)$/;

/** @param {Part} part */
export const isTool = (part) => part.type === "dynamic-tool" || part.type.startsWith("tool-");

/** Whether the part is a tool call that the model has finished writing. @param {Part} part */
export const isCall = (part) => isTool(part) && part.state !== "input-streaming";

/** @param {Part} part */
export const isProse = (part) => part.type === "text" || part.type === "reasoning";

/** @param {Part} part */
export const hasResult = (part) => isTool(part) && part.state.startsWith("output-") && !part.preliminary;

/** @param {Part} part @returns {string} */
export const toolName = (part) => (part.type === "dynamic-tool" ? part.toolName : part.type.slice("tool-".length));

/** What this adapter noted on a block or message, or undefined if someone else wrote it. @param {{meta?: any}} stored */
export const notesOf = (stored) => stored.meta?.aiSdk;

/**
 * @param {Part} part
 * @returns {Block}
 */
export function toBlock(part) {
  if (isProse(part)) {
    const { type, text, ...rest } = part;
    return { type: type === "text" ? "text" : "reasoning", text, meta: { aiSdk: { part: rest } } };
  }
  if (part.type === "file" || part.type === "reasoning-file") {
    const { url, ...rest } = part;
    const meta = { aiSdk: { part: rest } };
    if (IMAGE_TYPE.test(part.mediaType)) return { type: "image", url, meta };
    return { type: "file", url, mediaType: part.mediaType, name: part.filename, meta };
  }
  return isCall(part) ? toCall(part) : { type: "data", value: part, meta: { aiSdk: {} } };
}

/**
 * The outcome is left to the result, so that a call need not be written again when that comes.
 * @param {Part} part
 * @returns {Block}
 */
function toCall(part) {
  const { toolCallId, input, ...rest } = part;
  const { output, errorText, resultProviderMetadata, ...unanswered } = rest;
  const kept = hasResult(part) ? { ...unanswered, state: "input-available" } : rest;
  const id = toolCallId.slice(0, ID_LENGTH);
  const aiSdk = { part: id === toolCallId ? kept : { ...kept, toolCallId }, noInput: input === undefined || undefined };
  return { type: "tool-call", id, name: toolName(part), arguments: JSON.stringify(input) ?? "{}", meta: { aiSdk } };
}

/**
 * An output is stored as text, because that is what search and models read.
 * @param {Part} part One that `hasResult`.
 * @returns {ToolResult}
 */
export function toResult({ toolCallId, state, output, errorText, resultProviderMetadata, approval }) {
  const isError = state !== "output-available";
  const value = state === "output-denied" ? (approval?.reason ?? "The call was denied.") : isError ? errorText : output;
  const isJson = typeof value !== "string";
  return {
    type: "tool-result",
    callId: toolCallId.slice(0, ID_LENGTH),
    content: value === undefined ? [] : [{ type: "text", text: isJson ? JSON.stringify(value) : value }],
    isError: isError || undefined,
    meta: { aiSdk: { part: { state, resultProviderMetadata }, isJson } },
  };
}

/**
 * @param {Block} block
 * @param {string} messageId
 * @returns {Part}
 */
export function toPart(block, messageId) {
  const notes = notesOf(block);
  const kept = notes?.part;
  switch (block.type) {
    case "text":
      return { ...(kept ?? { state: "done" }), type: "text", text: block.text };
    case "reasoning":
      return { ...(kept ?? { id: messageId, state: "done" }), type: "reasoning", text: block.text };
    case "image": {
      const mediaType = /^data:([^;,]+)/.exec(block.url)?.[1] ?? "image/*";
      return { type: "file", mediaType, ...kept, url: block.url };
    }
    case "file": {
      const named = block.name !== undefined && { filename: block.name };
      return { type: "file", ...kept, ...named, mediaType: block.mediaType, url: block.url };
    }
    case "tool-call": {
      const call = { type: "dynamic-tool", toolCallId: block.id, state: "input-available" };
      const described = typeof block.meta?.title === "string" && { title: block.meta.title };
      const input = !notes?.noInput && { input: parsed(block.arguments || "{}") };
      return { ...call, ...(kept ?? { toolName: block.name, ...described }), ...input };
    }
    case "data": {
      const value = /** @type {any} */ (block.value);
      return notes && typeof value?.type === "string" ? value : { type: "data-gateway", data: value };
    }
    default:
      return { type: "data-gateway", data: block };
  }
}

/**
 * @param {Part} call
 * @param {ToolResult} result
 * @returns {Part}
 */
export function withResult(call, result) {
  const notes = notesOf(result);
  const texts = result.content.flatMap((block) => (block.type === "text" ? [block.text] : []));
  const text = texts.join("\n");
  if (notes?.part) {
    const part = { ...call, ...notes.part };
    if (part.state === "output-denied" || !texts.length) return part;
    return result.isError ? { ...part, errorText: text } : { ...part, output: notes.isJson ? parsed(text) : text };
  }
  // The gateway also writes results, for the calls that a turn left unanswered.
  const { approval, output, preliminary, ...rest } = call;
  if (result.isError && approval?.approved === false) return { ...rest, approval, state: "output-denied" };
  const part = approval?.approved ? { ...rest, approval } : rest;
  if (result.isError) return { ...part, state: "output-error", errorText: text };
  return { ...part, state: "output-available", output: texts.length === result.content.length ? text : result.content };
}

/** Arguments that are not JSON, such as a patch, are given as the text that they are. @param {string} text */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
