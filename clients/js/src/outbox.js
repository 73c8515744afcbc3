// Calls that await an answer.
//
// Each session has a lane with at most one batch of writes in flight. Were writes sent freely, one could leave after
// the gateway had recovered from a failure but before we heard of it, and so overtake the write that must be retried.

import { encode, MAX_BYTES } from "./encoding.js";
import { RpcError } from "./errors.js";
import { backOff } from "./policy.js";

const RETRIES = 6;
// Well under the 1,000 opIds that a session remembers, so a batch that is sent again is still recognised.
const BATCH = 200;

/**
 * @typedef {object} Call
 * @property {number} id
 * @property {string} method
 * @property {string} text
 * @property {number} bytes
 * @property {import("./policy.js").Safety | "subscription"} safety A subscription is not resent on a new connection.
 * @property {string} lane
 * @property {number} failures
 * @property {boolean} doubtful An earlier attempt may have been stored.
 * @property {(result: any) => void} resolve
 * @property {(error: RpcError) => void} reject
 *
 * @typedef {{waiting: Call[], writing: boolean, pause?: ReturnType<typeof setTimeout>}} Lane
 */

/** @param {Call} call */
const isWrite = (call) => call.safety === "repeatable" || call.safety === "once";

/**
 * @param {Call} call
 * @param {string} cause
 */
const unknown = (call, cause) =>
  new RpcError("outcome_unknown", `${cause} before ${call.method} was answered, so it may or may not have taken effect`);

export class Outbox {
  /** @type {Map<string, Lane>} */
  #lanes = new Map();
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
    const lane = params.sessionId == null ? `call ${id}` : `session ${params.sessionId}`;
    return new Promise((resolve, reject) => {
      this.#lane(lane).waiting.push({ id, method, ...encoded, safety, lane, failures: 0, doubtful: false, resolve, reject });
      queueMicrotask(() => this.#flush(lane));
    });
  }

  /** @param {(text: string) => void} send */
  opened(send) {
    this.#send = send;
    for (const name of this.#lanes.keys()) this.#flush(name);
  }

  lost() {
    this.#send = null;
    for (const lane of this.#lanes.values()) lane.writing = false;
    for (const call of [...this.#sent.values()].reverse()) {
      call.doubtful = isWrite(call);
      if (call.safety === "once") call.reject(unknown(call, "the connection was lost"));
      else if (call.safety === "subscription") call.reject(new RpcError("disconnected", "the connection was lost"));
      else this.#lane(call.lane).waiting.unshift(call);
    }
    this.#sent.clear();
  }

  /** @param {RpcError} error */
  end(error) {
    this.lost();
    for (const lane of this.#lanes.values()) {
      clearTimeout(lane.pause);
      for (const call of lane.waiting) call.reject(call.doubtful ? unknown(call, error.message) : error);
    }
    this.#lanes.clear();
  }

  /** @param {any[]} replies One reply, or all of a batch's. */
  answered(replies) {
    /** @type {{call: Call, error: RpcError}[]} */
    const passing = [];
    let name;
    for (const reply of replies.sort((a, b) => a.id - b.id)) {
      const call = this.#sent.get(reply.id);
      if (!call) continue;
      this.#sent.delete(call.id);
      name = call.lane;
      if (isWrite(call)) this.#lane(name).writing = false;
      const error = reply.error && new RpcError(reply.error.data?.kind ?? "internal", reply.error.message, reply.error.code);
      if (!error) call.resolve(reply.result);
      else if (error.kind === "storage" || error.kind === "overloaded") passing.push({ call, error });
      else call.reject(error);
    }
    if (passing.length) this.#retry(passing.map(({ call }) => call), passing[0].error);
    if (name) this.#flush(name);
  }

  /**
   * @param {Call[]} calls
   * @param {RpcError} error The first call's. The rest failed for being behind it.
   */
  #retry(calls, error) {
    const [first] = calls;
    const lane = this.#lane(first.lane);
    lane.waiting = [...calls, ...lane.waiting].sort((a, b) => a.id - b.id);
    // After `storage`, a write with no id may have been left on the disk.
    const risky = error.kind === "storage" && first.safety === "once";
    if (first.failures < RETRIES && !risky) {
      clearTimeout(lane.pause);
      lane.pause = setTimeout(() => {
        lane.pause = undefined;
        this.#flush(first.lane);
      }, backOff(first.failures++));
      return;
    }
    // The writes behind a failed write fail with it, or the session would have a hole.
    const failed = new Set(isWrite(first) ? lane.waiting.filter(isWrite) : calls);
    lane.waiting = lane.waiting.filter((call) => !failed.has(call));
    for (const call of failed) call.reject(call.doubtful ? unknown(call, `the gateway failed (${error.message})`) : error);
  }

  /** @param {string} name */
  #flush(name) {
    const lane = this.#lanes.get(name);
    while (lane && this.#send && !lane.writing && !lane.pause) {
      if (!lane.waiting.length) return void this.#lanes.delete(name);
      const calls = lane.waiting.splice(0, batchLength(lane.waiting));
      lane.writing = isWrite(calls[0]);
      for (const call of calls) this.#sent.set(call.id, call);
      this.#send(calls.length > 1 ? `[${calls.map((call) => call.text).join(",")}]` : calls[0].text);
    }
  }

  /** @param {string} name */
  #lane(name) {
    const lane = this.#lanes.get(name) ?? { waiting: [], writing: false };
    this.#lanes.set(name, lane);
    return lane;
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
