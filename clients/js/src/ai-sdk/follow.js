// Following one turn as a stream of the SDK's chunks.

import { addChunk, chunksOf } from "./chunks.js";
import { inlined, mapBlocks, readLastReply } from "./history.js";
import { CLAIM, eventsAfter, RUNNER } from "./log.js";
import { ChunkTranslator, EventTranslator } from "./translator.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("./log.js").Chunk} Chunk
 *
 * @typedef {object} Following
 * @property {string} sessionId
 * @property {number} turn
 * @property {number} afterSeq Where to read from, which is before the turn's first output.
 * @property {number} [shownSeq] The chat already shows the reply as of this seq, and adds to that.
 * @property {number} [latestSeq] An approval from before this seq may have been answered since.
 *
 * @typedef {object} Reached
 * @property {number} seq
 * @property {{status: string, error?: string}} [end] Without this, the turn waits for an approval.
 * @property {boolean} [askedBefore] The chat has already shown every approval that waits.
 */

/**
 * @param {Client} client
 * @param {Following} following
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk, Reached>}
 */
export async function* follow(client, { sessionId, turn, afterSeq, shownSeq, latestSeq = -1 }, signal) {
  /** @type {EventTranslator | ChunkTranslator} */
  let translator = new EventTranslator();
  const queue = new ChunkQueue();
  let askedBefore = true;
  for await (const events of eventsAfter(client, sessionId, afterSeq, signal)) {
    for (const event of /** @type {any[]} */ (events)) {
      if (event.turn !== turn) continue;
      if (event.type === "turn/end") {
        yield* queue.takeLast(event.data.status === "completed");
        return { seq: event.seq, end: event.data };
      }
      const isOurs = event.type === CLAIM || (event.type === "turn/start" && event.data.runner === RUNNER);
      if (isOurs && translator instanceof EventTranslator) translator = new ChunkTranslator();
      const whole = translator instanceof EventTranslator ? await withFiles(client, event) : event;
      const chunks = translator.translate(whole);
      if (shownSeq !== undefined && event.seq <= shownSeq) continue;
      queue.add(chunks);
      if (event.type === "approval/request") askedBefore = false;
      if (event.type === CLAIM && event.data.continues && shownSeq === undefined) {
        queue.add(await chunksOfLastReply(client, sessionId, event.seq));
      }
    }
    const { seq } = events[events.length - 1];
    // The SDK sends a person's answer only once the stream has ended.
    if (translator instanceof EventTranslator && translator.needsApproval && seq >= latestSeq) {
      yield* queue.takeLast(true);
      return { seq, askedBefore };
    }
    yield* queue.take();
  }
  throw signal.reason; // Nothing else ends the events.
}

/** The chunks that are yet to be given. It sees to it that each text begins and ends within the stream. */
class ChunkQueue {
  /** @type {Chunk[]} */
  #chunks = [];
  /** @type {Map<string, Chunk>} The chunk that would end each open part. */
  #ends = new Map();

  /** @param {Chunk[]} chunks */
  add(chunks) {
    for (const chunk of chunks) {
      const [, kind, phase] = /^(text|reasoning)-(start|delta|end)$/.exec(chunk.type) ?? [];
      const key = `${kind} ${chunk.id}`;
      if (chunk.type === "reset-step") this.#ends.clear();
      if (phase === "end" && !this.#ends.delete(key)) continue;
      if (phase === "delta" && !this.#ends.has(key)) {
        if (!chunk.delta) continue;
        this.#chunks.push({ type: `${kind}-start`, id: chunk.id });
      }
      if (phase === "start" || phase === "delta") this.#ends.set(key, { type: `${kind}-end`, id: chunk.id });
      addChunk(this.#chunks, chunk);
    }
  }

  /** A start waits for some output, because a turn that is cut short before any leaves no message. */
  take() {
    return this.#chunks.some(({ type }) => type !== "start" && type !== "start-step") ? this.#chunks.splice(0) : [];
  }

  /** @param {boolean} isWhole */
  takeLast(isWhole) {
    return [...(isWhole ? this.#chunks : this.take()), ...this.#ends.values()];
  }
}

/** @param {Client} client @param {any} event */
async function withFiles(client, event) {
  if (event.type !== "assistant/message") return event;
  const [message] = await mapBlocks([event.data.message], (block) => inlined(client, block));
  return { ...event, data: { message } };
}

/**
 * On a resume, the SDK builds the reply from nothing, so it also needs what earlier turns wrote of it.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} asOfSeq
 * @returns {Promise<Chunk[]>}
 */
async function chunksOfLastReply(client, sessionId, asOfSeq) {
  const { reply } = await readLastReply(client, sessionId, asOfSeq);
  return [{ type: "message-metadata", messageMetadata: reply?.metadata }, ...(reply?.parts.flatMap(chunksOf) ?? [])];
}
