// Turns the events of one turn into the SDK's chunks, so that they build the message that loading would give. No I/O.

import { chunksOf, resultChunks } from "./chunks.js";
import { CHUNK, CLAIM, isProseDelta } from "./log.js";
import { isInReply } from "./messages.js";
import { notesOf, toPart, withResult } from "./parts.js";

/**
 * @typedef {import("./log.js").Chunk} Chunk
 * @typedef {import("./parts.js").Part} Part
 * @typedef {import("../types.js").Message} Message
 */

/** For a turn of `answerChat`, which stored the chunks themselves. */
export class ChunkTranslator {
  /** @type {Chunk} */
  #delta = { type: "text-delta" };
  /** @type {Map<string, Part>} */
  #calls = new Map();
  /** @type {Set<string>} The calls whose results have been shown, which may be before they are stored. */
  #answered = new Set();

  /** @param {any} event @returns {Chunk[]} */
  translate({ type, data }) {
    if (type === CLAIM) return [{ type: "start", messageId: data.messageId }];
    if (type === CHUNK && data.toolCallId) {
      if (data.type.startsWith("tool-output-") && !data.preliminary) this.#answered.add(data.toolCallId);
      else this.#answered.delete(data.toolCallId);
    }
    if (type === "assistant/chunk") return [{ ...this.#delta, delta: data.text }];
    if (type === CHUNK && isProseDelta(data) && data.delta === undefined) this.#delta = data;
    else if (type === CHUNK) return [data];
    return data.message ? this.#resultsOfGateway(data.message) : [];
  }

  /** A turn that is cut short gets an error result for each unanswered call. @param {Message} message */
  #resultsOfGateway(message) {
    return message.content.flatMap((block) => {
      if (block.type === "tool-call") this.#calls.set(block.id, toPart(block, message.id));
      if (block.type !== "tool-result" || notesOf(block)) return [];
      const call = this.#calls.get(block.callId);
      return call && !this.#answered.has(call.toolCallId) ? resultChunks(withResult(call, block)) : [];
    });
  }
}

/** For a turn that anyone else answers. Each of its assistant messages is a step. */
export class EventTranslator {
  /** @type {Set<string>} The messages that have begun. */
  #begun = new Set();
  #latest = "";
  /** @type {Map<string, Map<string, string>>} For each draft, the text so far of each kind. */
  #drafts = new Map();
  /** @type {Map<string, Part>} The calls that have no result yet. */
  #calls = new Map();
  /** @type {Map<string, any>} */
  #approvals = new Map();

  get needsApproval() {
    return this.#approvals.size > 0;
  }

  /** @param {any} event @returns {Chunk[]} */
  translate({ type, data }) {
    if (type === "assistant/chunk") return this.#extend(data);
    if (type === "approval/request") return this.#ask(data);
    if (type === "approval/answer") return this.#noteAnswer(data);
    if (!["assistant/message", "tool/result", "message/upsert"].includes(type) || !isInReply(data.message)) return [];
    const isEdit = this.#begun.has(data.message.id) && !this.#drafts.has(data.message.id);
    return isEdit ? this.#edit(data.message) : this.#add(data.message);
  }

  /** @param {string} messageId @returns {Chunk[]} */
  #begin(messageId) {
    if (this.#begun.has(messageId)) return [];
    this.#begun.add(messageId);
    this.#latest = messageId;
    return [...(this.#begun.size === 1 ? [{ type: "start", messageId }] : []), { type: "start-step" }];
  }

  /** @param {import("../types.js").Draft} chunk */
  #extend({ messageId: id, kind, text }) {
    const chunks = this.#begin(id);
    const draft = this.#drafts.get(id) ?? new Map();
    this.#drafts.set(id, draft.set(kind, (draft.get(kind) ?? "") + text));
    return [...chunks, { type: `${kind}-delta`, id, delta: text }];
  }

  /** @param {Message} message */
  #add({ id, role, content }) {
    const chunks = role === "assistant" ? this.#begin(id) : [];
    const draft = this.#drafts.get(id) ?? new Map();
    this.#drafts.delete(id);
    for (const block of content) {
      if (block.type === "tool-result") {
        chunks.push(...this.#answer(block));
      } else if ("text" in block && draft.has(block.type) && block.text.startsWith(draft.get(block.type))) {
        const rest = block.text.slice(draft.get(block.type).length);
        chunks.push({ type: `${block.type}-delta`, id, delta: rest }, { type: `${block.type}-end`, id });
        draft.delete(block.type);
      } else {
        // Text that is not what was streamed follows that, in a part of its own.
        if (draft.delete(block.type)) chunks.push({ type: `${block.type}-end`, id });
        chunks.push(...this.#addPart(block, id));
      }
    }
    return [...chunks, ...[...draft.keys()].map((kind) => ({ type: `${kind}-end`, id }))];
  }

  /** @param {import("../types.js").Block} block @param {string} messageId */
  #addPart(block, messageId) {
    const part = toPart(block, messageId);
    if (block.type === "tool-call") this.#calls.set(block.id, part);
    return chunksOf(part);
  }

  /** An agent may fill in a call's arguments later. The SDK can change a call only in the latest step. @param {Message} message */
  #edit({ id, content }) {
    if (id !== this.#latest) return [];
    return content.flatMap((block) => {
      const call = block.type === "tool-call" && this.#calls.get(block.id);
      return call && !call.approval ? this.#addPart(block, id) : [];
    });
  }

  /** @param {import("../types.js").ToolResultBlock} result */
  #answer(result) {
    const call = this.#calls.get(result.callId);
    this.#calls.delete(result.callId);
    return call ? resultChunks(withResult(call, result)) : [];
  }

  /** The SDK asks only about a call, so a request that names none is shown as a call of its own. @param {any} request */
  #ask({ id, title, options, callId }) {
    const isAlone = !this.#calls.has(callId);
    const toolCallId = isAlone ? id : callId;
    const chunks = isAlone
      ? this.#add({ id, role: "assistant", content: [{ type: "tool-call", id, name: "approval", arguments: "{}" }] })
      : [];
    const call = Object.assign(this.#calls.get(toolCallId) ?? {}, { approval: { id } });
    this.#approvals.set(id, { call, options, isAlone });
    return [
      ...chunks,
      { type: "tool-approval-request", approvalId: id, toolCallId, reason: title, approvalDescriptor: { options } },
    ];
  }

  /** @param {{approvalId: string, optionId?: string}} answer */
  #noteAnswer({ approvalId, optionId }) {
    const asked = this.#approvals.get(approvalId);
    if (!asked) return [];
    this.#approvals.delete(approvalId);
    const option = asked.options.find((/** @type {{id: string}} */ one) => one.id === optionId);
    const approved = (asked.call.approval.approved = Boolean(option) && !option.kind?.startsWith("reject"));
    /** @type {import("../types.js").ToolResultBlock} */
    const result = {
      type: "tool-result",
      callId: approvalId,
      content: [{ type: "text", text: option?.name ?? "" }],
      isError: !approved,
    };
    return [{ type: "tool-approval-response", approvalId, approved }, ...(asked.isAlone ? this.#answer(result) : [])];
  }
}
