// Turns the SDK's chunks for one reply into the events of a turn. No I/O.
//
// Each chunk is stored for those who follow the turn, with text as `assistant/chunk`, which every reader knows.
// A step becomes a message when it calls a tool, or else when the next begins or the reply ends.

import { readUIMessageStream } from "ai";
import { CHUNK, isProseDelta } from "./log.js";
import { fromUIMessages } from "./messages.js";
import { isProse, notesOf } from "./parts.js";

/**
 * @typedef {import("./log.js").Chunk} Chunk A `finish-step` may have the step's `model` and `usage` as its `meta`.
 * @typedef {import("./messages.js").UIMessage} UIMessage
 * @typedef {import("../types.js").Message} Message
 * @typedef {{type: string, data: any}} NewEvent
 */

export class Recorder {
  /** @type {Chunk[]} Those that `#reply` does not have yet. */
  #unread = [];
  /** @type {Map<string, {content: string, meta?: string}>} The JSON of each message as it was last written. */
  #written = new Map();
  /** @type {any[]} The model and usage of the steps that have ended among those chunks. */
  #unreadMetas = [];
  /** @type {Set<string>} The parts that are being streamed. */
  #streaming = new Set();
  /** @type {Map<string, any>} The `meta` that a message has besides our notes. */
  #metas = new Map();
  /** @type {Set<string>} The messages of another writer, which we leave as they are. */
  #foreign = new Set();
  /** @type {string | undefined} */
  #draftId;
  #lastDelta = "";
  #reply;

  /**
   * @param {UIMessage} reply What there is of it so far.
   * @param {Message[]} stored The messages that hold that.
   */
  constructor(reply, stored) {
    this.#reply = structuredClone(reply);
    for (const { id, meta } of stored) if (notesOf({ meta })) this.#metas.set(id, meta);
    for (const message of reply.parts.length ? fromUIMessages([reply]) : []) {
      this.#written.set(message.id, jsonOf(this.#withMeta(message)));
      if (message.role === "assistant" && !this.#metas.has(message.id)) this.#foreign.add(message.id);
    }
  }

  /** Takes the reply with the browser's answers to its tools. @param {UIMessage} reply */
  answered(reply) {
    this.#reply = structuredClone(reply);
    return reply.parts.length ? this.#changes(fromUIMessages([reply])) : [];
  }

  /**
   * @param {Chunk} given
   * @returns {Promise<NewEvent[]>}
   */
  async add({ meta, ...chunk }) {
    if (chunk.type === "start") chunk.messageId = this.#reply.id;
    this.#unread.push(chunk);
    if (meta) this.#unreadMetas.push(meta);
    if (isProseDelta(chunk)) return this.#extendDraft(chunk);
    const events = [{ type: CHUNK, data: chunk }, ...this.#track(chunk)];
    // The SDK can take up a reply where it left off only if no part is half done.
    if (this.#streaming.size) return events;
    const messages = await this.#messages();
    const last = lastStep(messages);
    const isWhole = this.#written.has(last.id) || last.content.some(({ type }) => type === "tool-call");
    return [...events, ...this.#changes(isWhole ? messages : messages.filter((message) => message !== last))];
  }

  /**
   * The events that store what is left.
   * @param {{interrupted: boolean}} end
   * @returns {Promise<NewEvent[]>}
   */
  async finish({ interrupted }) {
    await this.#messages();
    for (const part of this.#reply.parts) if (isProse(part) && part.state === "streaming") part.state = "done";
    const messages = fromUIMessages([this.#reply]);
    const last = lastStep(messages);
    if (!interrupted || this.#written.has(last.id)) return this.#changes(messages);
    return this.#changes(
      messages.flatMap((one) => (one !== last ? [one] : last.content.length ? [{ ...last, interrupted }] : [])),
    );
  }

  /** @param {Chunk} chunk @returns {NewEvent[]} */
  #track({ type, id, toolCallId }) {
    const [, kind, phase] = /^(text|reasoning|tool-input)-(start|end|available|error)$/.exec(type) ?? [];
    // Only while nothing else streams is `#reply` up to date, and so able to tell which message the text will be in.
    if (phase === "start" && kind !== "tool-input" && !this.#streaming.size) {
      const parts = [...this.#reply.parts, { type: "text", text: "" }];
      this.#draftId = lastStep(fromUIMessages([{ ...this.#reply, parts }])).id;
    }
    if (phase === "start") this.#streaming.add(`${kind} ${id ?? toolCallId}`);
    else if (phase) this.#streaming.delete(`${kind} ${id ?? toolCallId}`);
    if (type !== "reset-step") return [];
    this.#streaming.clear();
    const draftId = this.#draftId;
    this.#draftId = undefined;
    return draftId && !this.#written.has(draftId) ? [{ type: "message/retract", data: { messageIds: [draftId] } }] : [];
  }

  /** @param {Chunk} chunk @returns {NewEvent[]} */
  #extendDraft(chunk) {
    // Text from outside the model's stream may join a step that is already stored, and so have no draft.
    if (!this.#draftId || this.#written.has(this.#draftId)) return [{ type: CHUNK, data: chunk }];
    const { delta: text, ...rest } = chunk;
    const kind = chunk.type === "text-delta" ? "text" : "reasoning";
    const isSame = this.#lastDelta === JSON.stringify(rest);
    this.#lastDelta = JSON.stringify(rest);
    return [
      ...(isSame ? [] : [{ type: CHUNK, data: rest }]),
      { type: "assistant/chunk", data: { messageId: this.#draftId, kind, text } },
    ];
  }

  /** The SDK itself builds the reply, so that what is stored is what `useChat` shows. */
  async #messages() {
    // Not every chunk makes the SDK give the message, but a `start` does.
    const chunks = [...this.#unread.splice(0), { type: "start", messageId: this.#reply.id }];
    const stream = new ReadableStream({
      start(controller) {
        for (const chunk of chunks) controller.enqueue(chunk);
        controller.close();
      },
    });
    const message = /** @type {any} */ (this.#reply);
    for await (const reply of readUIMessageStream({ message, stream, terminateOnError: true })) this.#reply = reply;
    const messages = fromUIMessages([this.#reply]);
    const { id } = lastStep(messages);
    for (const meta of this.#unreadMetas.splice(0)) this.#metas.set(id, withEarlierUsage(meta, this.#metas.get(id)));
    return messages;
  }

  /** @param {Message[]} messages All that should be stored. @returns {NewEvent[]} */
  #changes(messages) {
    /** @type {NewEvent[]} */
    const events = [];
    const gone = new Set(this.#written.keys());
    const last = lastStep(messages);
    for (const message of messages.map((one) => this.#withMeta(one))) {
      gone.delete(message.id);
      const [before, now] = [this.#written.get(message.id), jsonOf(message)];
      // A step that is no longer the last may keep its copy of the metadata, because the latest copy counts.
      const isSame = before?.content === now.content && (before.meta === now.meta || message.id !== last.id);
      if (isSame || this.#foreign.has(message.id)) continue;
      this.#written.set(message.id, now);
      const type = before ? "message/upsert" : message.role === "tool" ? "tool/result" : "assistant/message";
      events.push({ type, data: { message } });
    }
    for (const id of gone) this.#written.delete(id);
    return gone.size ? [{ type: "message/retract", data: { messageIds: [...gone] } }, ...events] : events;
  }

  /** @param {Message} message @returns {Message} */
  #withMeta(message) {
    return message.meta ? { ...message, meta: { ...this.#metas.get(message.id), ...message.meta } } : message;
  }
}

/** @param {Message[]} messages */
const lastStep = (messages) => /** @type {Message} */ (messages.findLast(({ role }) => role === "assistant"));

/** Steps of streams that were merged can end in the same message. @param {any} meta @param {any} [earlier] */
function withEarlierUsage({ model, usage }, earlier) {
  const sums = Object.entries(usage).map(([name, count]) => [name, count + (earlier?.usage?.[name] ?? 0)]);
  return { model, usage: Object.fromEntries(sums) };
}

/** @param {Message} message */
const jsonOf = ({ content, meta }) => ({ content: JSON.stringify(content), meta: JSON.stringify(meta) });
