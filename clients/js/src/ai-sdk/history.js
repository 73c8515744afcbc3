// Reading a session in whole replies, with attachments that a page or a model can use.

import { isKind } from "../errors.js";
import { undamaged } from "./log.js";
import { isInReply, toUIMessages } from "./messages.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("../types.js").Block} Block
 * @typedef {import("../types.js").Message} Message
 */

const MAX_INLINE_BYTES = 20 * 2 ** 20;
const OLDER_LIMIT = 50;
const LAST_REPLY_LIMIT = 10;

/**
 * About `limit` messages, from the end of the history or from before a message. They never begin inside a reply,
 * because it would then have another id and lack its first parts.
 * @param {Client} client
 * @param {string} sessionId
 * @param {{limit: number, before?: string, asOfSeq?: number}} options
 * @returns {Promise<Message[]>}
 */
export async function readMessages(client, sessionId, { limit, before, asOfSeq }) {
  let page = await whenReady(() =>
    before === undefined
      ? client.call("history.page", { sessionId, limit, asOfSeq })
      : client.call("history.window", { sessionId, messageId: before, before: limit, after: 0 }),
  );
  let messages = page.items.map((item) => item.message).filter((message) => message.id !== before);
  let start = messages.findIndex(isReplyBoundary);
  while (start < 0 && page.olderCursor) {
    const cursor = page.olderCursor;
    page = await whenReady(() => client.call("history.page", { sessionId, cursor, limit: OLDER_LIMIT }));
    messages = [...page.items.map((item) => item.message), ...messages];
    start = messages.findLastIndex(isReplyBoundary);
  }
  return page.olderCursor ? messages.slice(start) : messages;
}

/**
 * The reply that the history ends with, if it ends with one, and stored messages that include all of its own.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} [asOfSeq]
 */
export async function readLastReply(client, sessionId, asOfSeq) {
  const stored = await readMessages(client, sessionId, { limit: LAST_REPLY_LIMIT, asOfSeq });
  const last = toUIMessages(stored).at(-1);
  return { reply: last?.role === "assistant" ? last : undefined, stored };
}

/** @param {Message} message */
const isReplyBoundary = (message) => !isInReply(message) && !isInjected(message);

/** Whether a tool added this to the model's context in the user's name. @param {Message} message */
export const isInjected = (message) => message.role === "user" && (message.source?.kind ?? "user") !== "user";

/** @param {() => Promise<import("../types.js").Page>} read The gateway waits a while itself before it says `preparing`. */
async function whenReady(read) {
  while (true) {
    const page = await read();
    if (page.status !== "preparing") return undamaged(page);
  }
}

/** @param {Block} block @returns {block is Extract<Block, {url: string}>} */
export const isLink = (block) => "url" in block && block.url.startsWith("/blobs/");

/**
 * @param {Message[]} messages
 * @param {(block: Block) => Block | Promise<Block>} change
 */
export async function mapBlocks(messages, change) {
  const changed = [];
  for (const message of messages) changed.push({ ...message, content: await Promise.all(message.content.map(change)) });
  return changed;
}

/**
 * A link needs the token, which neither an `<img>` nor a model has, so it becomes a `data:` URL. One that is missing
 * or too large stays a link.
 * @param {Client} client
 * @param {Block} block
 * @returns {Promise<Block>}
 */
export async function inlined(client, block) {
  if (!isLink(block)) return block;
  try {
    const response = await client.download(block.url, { end: MAX_INLINE_BYTES + 1 });
    const bytes = new Uint8Array(await response.arrayBuffer());
    if (bytes.length > MAX_INLINE_BYTES) return block;
    const mediaType = block.type === "file" ? block.mediaType : response.headers.get("Content-Type");
    return { ...block, url: `data:${mediaType?.split(/[;,]/)[0]};base64,${base64(bytes)}` };
  } catch (error) {
    if (isKind(error, "not_found", "invalid_params", "damaged")) return block;
    throw error;
  }
}

/** In slices, because a call takes only so many arguments. @param {Uint8Array} bytes */
function base64(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}
