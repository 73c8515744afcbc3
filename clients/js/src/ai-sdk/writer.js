// Writing a reply into the turn that was claimed for it.

import { isKind } from "../errors.js";
import { addChunk } from "./chunks.js";
import { eventsAfter, HEARTBEAT_MS, latestEvent } from "./log.js";
import { notesOf } from "./parts.js";
import { Recorder } from "./recorder.js";

/**
 * @typedef {import("./log.js").Chunk} Chunk
 * @typedef {import("./recorder.js").NewEvent} NewEvent
 * @typedef {import("./index.js").Outcome} Outcome
 * @typedef {{status: Outcome, error?: string}} End
 */

// Each commit is synced to disk, so chunks are gathered for this long.
const GATHER_MS = 50;
const ERROR_LENGTH = 2000;

export class ReplyWriter {
  #over = new AbortController();
  #watching = new AbortController();
  /** @type {Chunk[]} */
  #gathered = [];
  /** @type {Chunk[][]} */
  #stored = [];
  #writtenAt = Date.now();
  #client;
  #claim;
  #recorder;
  #ended;

  /**
   * @param {import("../index.js").Client} client
   * @param {import("./claim.js").Claim} claim
   */
  constructor(client, claim) {
    this.#client = client;
    this.#claim = claim;
    this.#recorder = new Recorder(claim.reply, claim.stored);
    this.#ended = this.#watch();
    this.#ended.catch(() => {}).finally(() => this.#over.abort());
  }

  /** Aborted once nothing more can be written. */
  get signal() {
    return this.#over.signal;
  }

  /**
   * @param {ReadableStream<any>} stream
   * @returns {Promise<Outcome>}
   */
  async write(stream) {
    try {
      const end = await this.#relay(stream);
      const rest = await this.#recorder.finish({ interrupted: end.status !== "completed" });
      await this.#append([...rest, { type: "turn/end", data: end }]);
      return end.status;
    } catch (error) {
      this.#over.abort();
      if (isKind(error, "turn_closed")) return await this.#afterStop();
      // If this fails too, the turn's timeout closes it.
      await this.#append([
        { type: "turn/end", data: { status: "failed", error: "The reply could not be stored." } },
      ]).catch(() => {});
      throw error;
    } finally {
      this.#over.abort();
      this.#watching.abort();
    }
  }

  /** @param {ReadableStream<Chunk>} stream */
  async #relay(stream) {
    let isRead = false;
    const reading = this.#read(stream).finally(() => (isRead = true));
    reading.catch(() => {}); // It is awaited below, unless a write fails first.
    while (true) {
      const isLast = isRead;
      await this.#flush();
      if (isLast) return reading;
      await new Promise((resolve) => setTimeout(resolve, GATHER_MS));
    }
  }

  /**
   * @param {ReadableStream<Chunk>} stream
   * @returns {Promise<End>}
   */
  async #read(stream) {
    const reader = stream.getReader();
    const cancel = () => void reader.cancel().catch(() => {});
    if (this.signal.aborted) cancel();
    this.signal.addEventListener("abort", cancel);
    while (true) {
      const { done, value: chunk } = await reader.read();
      if (done) return { status: this.signal.aborted ? "interrupted" : "completed" };
      if (chunk.type === "error") return { status: "failed", error: String(chunk.errorText).slice(0, ERROR_LENGTH) };
      if (chunk.type === "abort") return { status: "interrupted", error: chunk.reason?.slice(0, ERROR_LENGTH) };
      // The copy is what JSON keeps, and stays as it is if the application goes on changing its object.
      addChunk(this.#gathered, JSON.parse(JSON.stringify(chunk)));
    }
  }

  async #flush() {
    const chunks = this.#gathered.splice(0);
    const events = [];
    for (const chunk of chunks) events.push(...(await this.#recorder.add(structuredClone(chunk))));
    if (!events.length && Date.now() - this.#writtenAt < HEARTBEAT_MS) return;
    await this.#append(events.length ? events : [{ type: "turn/heartbeat", data: {} }]);
    this.#stored.push(chunks);
  }

  /** @param {NewEvent[]} events */
  async #append(events) {
    const { sessionId, turn } = this.#claim;
    await this.#client.call("session.append", {
      sessionId,
      events: /** @type {any} */ (events.map((event) => ({ ...event, turn }))),
    });
    this.#writtenAt = Date.now();
  }

  /** The turn's end, and for each call that this left unanswered, the message with the gateway's own result. */
  async #watch() {
    const { sessionId, seq } = this.#claim;
    /** @type {Map<string, string>} */
    const standIns = new Map();
    for await (const events of eventsAfter(this.#client, sessionId, seq, this.#watching.signal)) {
      for (const event of events) {
        if (event.type === "turn/end") return { status: event.data.status, seq: event.seq, standIns };
        if (event.type !== "tool/result") continue;
        const {
          id,
          content: [result],
        } = event.data.message;
        if (result?.type === "tool-result" && !notesOf(result)) standIns.set(result.callId, id);
      }
    }
    throw this.#watching.signal.reason; // Nothing else ends the events.
  }

  /** Whether the turn was stopped with `discard`, or was a retry that left the old reply. @param {number} endSeq */
  async #isWithdrawn(endSeq) {
    const { sessionId, turn } = this.#claim;
    const last = await latestEvent(this.#client, sessionId, ["turn/retry", "message/retract"], endSeq);
    if (last?.turn !== turn) return false;
    if (last.type === "turn/retry") return last.data.messageIds.length > 0;
    if (last.data.reason) return last.data.reason !== "retry";
    // The last retraction was our own, of a step that the SDK began again. Any old reply that is left still stands.
    const retry = await latestEvent(this.#client, sessionId, ["turn/retry"], endSeq);
    return retry?.turn === turn;
  }

  /** Of the step that it cut short, the gateway kept only the text. This puts back its other parts and its metadata. */
  async #afterStop() {
    const { status, seq, standIns } = await this.#ended;
    if (await this.#isWithdrawn(seq)) return status;
    const { sessionId, reply, stored } = this.#claim;
    // Our own recorder has also seen the chunks that came too late.
    const recorder = new Recorder(reply, stored);
    for (const chunk of this.#stored.flat()) await recorder.add(chunk);
    const rest = await recorder.finish({ interrupted: true });
    /** @type {import("../types.js").NewEvent[]} */
    const events = rest.flatMap(({ data: { message } }) => {
      const id = standIns.get(message?.content[0]?.callId) ?? message?.id;
      return message ? [{ type: "message/upsert", data: { message: { ...message, id } } }] : [];
    });
    try {
      if (events.length) await this.#client.call("session.append", { sessionId, events, baseSeq: seq });
    } catch (error) {
      if (!isKind(error, "conflict", "turn_open")) throw error; // The chat has changed since.
    }
    return status;
  }
}
