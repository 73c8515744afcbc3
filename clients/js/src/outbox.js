// Calls that await an answer.
//
// Each session has a queue with at most one batch of writes in flight. Otherwise a write could be sent after
// the gateway had recovered from a failure but before we heard of it, and so overtake the write that must be retried.

import { encode, MAX_BYTES } from "./encoding.js";
import { RpcError } from "./errors.js";
import { backOff } from "./policy.js";

const RETRIES = 6;
// This is well under the 1,000 opIds that a session remembers, so a batch that is sent again is still recognised.
const BATCH = 200;

/**
 * @typedef {object} Call
 * @property {number} id
 * @property {string} method
 * @property {string} text
 * @property {number} bytes
 * @property {import("./policy.js").Safety | "subscription"} safety A subscription is not resent on a new connection.
 * @property {string} queue
 * @property {number} failures
 * @property {boolean} maybeStored An earlier attempt may have been stored.
 * @property {(result: any) => void} resolve
 * @property {(error: RpcError) => void} reject
 *
 * @typedef {{waiting: Call[], writing: boolean, pause?: ReturnType<typeof setTimeout>}} Queue
 */

/** @param {Call} call */
const isWrite = (call) => call.safety === "repeatable" || call.safety === "once";

/**
 * @param {Call} call
 * @param {string} cause
 */
const outcomeUnknown = (call, cause) =>
  new RpcError("outcome_unknown", `${cause} before ${call.method} was answered, so it may or may not have taken effect`);

export class Outbox {
  /** @type {Map<string, Queue>} */
  #queues = new Map();
  /** @type {Map<number, Call>} */
  #sent = new Map();
  /** @type {((text: string) => void) | null} */
  #send = null;
  #lastId = 0;

  /**
   * @param {string} method
   * @param {Record<string, any>} params
   * @param {Call["safety"]} safety
   * @returns {Promise<any>}
   */
  add(method, params, safety) {
    const id = ++this.#lastId;
    const encoded = encode({ jsonrpc: "2.0", id, method, params });
    const name = params.sessionId == null ? `call ${id}` : `session ${params.sessionId}`;
    return new Promise((resolve, reject) => {
      const call = { id, method, ...encoded, safety, queue: name, failures: 0, maybeStored: false, resolve, reject };
      this.#queue(name).waiting.push(call);
      queueMicrotask(() => this.#flush(name));
    });
  }

  /** @param {(text: string) => void} send */
  opened(send) {
    this.#send = send;
    for (const name of this.#queues.keys()) this.#flush(name);
  }

  /** With `answeredAll`, the gateway began no call that it left unanswered, so any of them may be sent again. */
  lost(answeredAll = false) {
    this.#send = null;
    for (const queue of this.#queues.values()) queue.writing = false;
    for (const call of [...this.#sent.values()].reverse()) {
      call.maybeStored ||= isWrite(call) && !answeredAll;
      if (call.safety === "once" && call.maybeStored) call.reject(outcomeUnknown(call, "the connection was lost"));
      else if (call.safety === "subscription") call.reject(new RpcError("disconnected", "the connection was lost"));
      else this.#queue(call.queue).waiting.unshift(call);
    }
    this.#sent.clear();
  }

  /** @param {RpcError} error */
  end(error) {
    this.lost();
    for (const queue of this.#queues.values()) {
      clearTimeout(queue.pause);
      for (const call of queue.waiting) call.reject(call.maybeStored ? outcomeUnknown(call, error.message) : error);
    }
    this.#queues.clear();
  }

  /** @param {any[]} replies One reply, or all of a batch's. */
  answered(replies) {
    /** @type {{call: Call, error: RpcError}[]} */
    const temporary = [];
    let name;
    for (const reply of replies.sort((a, b) => a.id - b.id)) {
      const call = this.#sent.get(reply.id);
      if (!call) continue;
      this.#sent.delete(call.id);
      name = call.queue;
      if (isWrite(call)) this.#queue(name).writing = false;
      const error = reply.error && new RpcError(reply.error.data?.kind ?? "internal", reply.error.message, reply.error.code);
      if (!error) call.resolve(reply.result);
      else if (error.kind === "storage" || error.kind === "overloaded") temporary.push({ call, error });
      else call.reject(error);
    }
    if (temporary.length) this.#retry(temporary.map(({ call }) => call), temporary[0].error);
    if (name) this.#flush(name);
  }

  /**
   * @param {Call[]} calls
   * @param {RpcError} error The first call's. The rest failed for being behind it.
   */
  #retry(calls, error) {
    const [first] = calls;
    const queue = this.#queue(first.queue);
    queue.waiting = [...calls, ...queue.waiting].sort((a, b) => a.id - b.id);
    // A write that got a `storage` error may still be on the disk, so a retry without an id could store it twice.
    const unsafeToRetry = error.kind === "storage" && first.safety === "once";
    if (first.failures < RETRIES && !unsafeToRetry) {
      clearTimeout(queue.pause);
      queue.pause = setTimeout(() => {
        queue.pause = undefined;
        this.#flush(first.queue);
      }, backOff(first.failures++));
      return;
    }
    // When we give up on a write, those queued behind it fail too, so that the session has no gap.
    const failed = new Set(isWrite(first) ? queue.waiting.filter(isWrite) : calls);
    queue.waiting = queue.waiting.filter((call) => !failed.has(call));
    for (const call of failed) call.reject(call.maybeStored ? outcomeUnknown(call, `the gateway failed (${error.message})`) : error);
  }

  /** @param {string} name */
  #flush(name) {
    const queue = this.#queues.get(name);
    while (queue && this.#send && !queue.writing && !queue.pause) {
      if (!queue.waiting.length) return void this.#queues.delete(name);
      const calls = queue.waiting.splice(0, batchLength(queue.waiting));
      queue.writing = isWrite(calls[0]);
      for (const call of calls) this.#sent.set(call.id, call);
      this.#send(calls.length > 1 ? `[${calls.map((call) => call.text).join(",")}]` : calls[0].text);
    }
  }

  /** @param {string} name */
  #queue(name) {
    const queue = this.#queues.get(name) ?? { waiting: [], writing: false };
    this.#queues.set(name, queue);
    return queue;
  }
}

/**
 * Only repeatable writes share a batch: a slow read would delay their answers, and any other write that followed them
 * could not be sent again with them.
 * @param {Call[]} calls
 */
function batchLength(calls) {
  let length = 0;
  let bytes = 1;
  while (length < BATCH && calls[length]?.safety === "repeatable" && (bytes += calls[length].bytes + 1) <= MAX_BYTES) {
    length++;
  }
  return Math.max(length, 1);
}
