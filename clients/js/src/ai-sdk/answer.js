// Answering a chat from the application's own route or worker.

import { createUIMessageStream } from "ai";
import { ifMissing, RpcError } from "../errors.js";
import { claimTurn } from "./claim.js";
import { inlined, isLink, mapBlocks } from "./history.js";
import { toUIMessages } from "./messages.js";
import { storeAnswers } from "./store-answers.js";
import { ReplyWriter } from "./writer.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("./index.js").AnswerOptions<any>} Options
 */

/** @type {typeof import("./index.js").answerChat} */
export async function answerChat(client, request, generate, { maxTokens, claimed = false, ...options } = {}) {
  if (!isChatRequest(request)) throw new RpcError("invalid_params", "this is not a request from a GatewayTransport");
  if (request.stores) return storeAnswers(client, request.id, request.stores);
  const claim = await claimTurn(client, request, claimed);
  if (!claim) return "taken";
  const replyWriter = new ReplyWriter(client, claim);
  const stream = createUIMessageStream({
    onError: options.onError ?? logAndMask,
    async execute({ writer }) {
      const messages = await readContext(client, claim, maxTokens);
      replyWriter.signal.throwIfAborted();
      const result = await generate(/** @type {any} */ ({ messages, abortSignal: replyWriter.signal, writer }));
      if (result) writer.merge(chunksWithUsage(result, options));
    },
  });
  // A user may delete the chat at any moment, and that must not end a worker's loop.
  return replyWriter.write(stream).catch(ifMissing(/** @type {const} */ ("cancelled")));
}

/** @param {any} request It comes from a browser, so it may hold anything. */
function isChatRequest(request) {
  const { id, turn, continues, stores } = request ?? {};
  if (typeof id !== "string") return false;
  if (stores) return Array.isArray(stores.toolParts);
  if (continues) return Number.isInteger(turn) && Array.isArray(continues.toolParts);
  return Number.isInteger(turn) || turn === undefined;
}

/** The user can read a turn's error, so by default it says as little as the SDK's does. @param {any} error */
function logAndMask(error) {
  if (error?.name !== "AbortError") console.error(error);
  return "An error occurred.";
}

/**
 * @param {Client} client
 * @param {import("./claim.js").Claim} claim
 * @param {number} [maxTokens]
 */
async function readContext(client, { sessionId, reply }, maxTokens) {
  const context = await client.call("history.context", { sessionId, maxTokens });
  const stored = await mapBlocks(/** @type {import("../types.js").Message[]} */ (context.messages), async (given) => {
    const block = await inlined(client, given);
    return isLink(block) ? { type: "text", text: "[An attachment that is missing or too large]" } : block;
  });
  // The context gives every unanswered call an error, but those of a reply that is being continued are about to run.
  return toUIMessages(stored).map((message) => (message.id === reply.id ? structuredClone(reply) : message));
}

/**
 * The SDK's chunks leave out each step's model and usage, so we add them to its `finish-step`.
 * @param {{toUIMessageStream(options: Options): ReadableStream}} result
 * @param {Options} options
 */
function chunksWithUsage(result, options) {
  /** @type {object[]} */
  const metas = [];
  /** @type {Options["messageMetadata"]} */
  const messageMetadata = ({ part }) => {
    if (part.type === "finish-step") metas.push({ model: part.response.modelId, usage: usageOf(part.usage) });
    return options.messageMetadata?.({ part });
  };
  const addMeta = new TransformStream({
    transform: (chunk, controller) =>
      controller.enqueue(chunk.type === "finish-step" ? { ...chunk, meta: metas.shift() } : chunk),
  });
  return result.toUIMessageStream({ sendSources: true, ...options, messageMetadata }).pipeThrough(addMeta);
}

/** @param {import("ai").LanguageModelUsage} usage */
function usageOf({ inputTokens = 0, outputTokens = 0, inputTokenDetails, outputTokenDetails }) {
  const { cacheReadTokens = 0, cacheWriteTokens = 0 } = inputTokenDetails ?? {};
  return {
    inputTokens,
    outputTokens,
    cacheReadTokens,
    cacheWriteTokens,
    reasoningTokens: outputTokenDetails?.reasoningTokens ?? 0,
  };
}
