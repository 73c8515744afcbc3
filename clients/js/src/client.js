import { download, upload } from "./attachments.js";
import { Connection, httpError } from "./connection.js";
import { SurrogateBuffer } from "./encoding.js";
import { isKind, RpcError, runCallback } from "./errors.js";
import { ListFeed, SessionFeeds } from "./feeds.js";
import { Outbox } from "./outbox.js";
import { prepare } from "./policy.js";
import { waitingPrompts } from "./prompts.js";

/**
 * @typedef {import("./index.js").State} State
 * @typedef {import("./index.js").Client} Declared
 */

/** @implements {Declared} */
export class Client {
  /** @type {State} */
  #state = "connecting";
  /** @type {RpcError | null} */
  #error = null;
  /** @type {Set<(state: State) => void>} */
  #listeners = new Set();
  #outbox = new Outbox();
  #surrogates = new SurrogateBuffer();
  #sessions = new SessionFeeds((method, params) => this.#request(method, params, "subscription"));
  #list = new ListFeed((method, params) => this.#request(method, params, "subscription"));
  #connection;

  /** @param {import("./index.js").ClientOptions} options */
  constructor(options) {
    let wasOpen = false;
    this.#connection = new Connection(options, {
      opened: () => {
        this.#outbox.opened((text) => this.#connection.send(text));
        if (wasOpen) this.#sessions.resume();
        wasOpen = true;
        this.#list.sync();
        this.#setState("open");
      },
      received: (message) => this.#receive(message),
      lost: (answeredAll) => {
        this.#outbox.lost(answeredAll);
        this.#list.lost();
        this.#setState("reconnecting");
      },
      refused: (error) => this.#end(error, error),
    });
  }

  get state() {
    return this.#state;
  }

  get error() {
    return this.#error;
  }

  /**
   * @param {string} method
   * @param {any} [given]
   * @returns {Promise<any>}
   */
  async call(method, given) {
    const { params, safety } = prepare(method, given ?? {});
    const streams = method === "session.append" && Array.isArray(params.events);
    const joined = streams ? this.#surrogates.join(params.sessionId, params.events, given.opId) : null;
    try {
      return await this.#request(method, joined ? { ...params, events: joined.events } : params, safety);
    } catch (error) {
      joined?.undo();
      if (method === "session.fork" && safety === "repeatable" && isKind(error, "conflict")) {
        // Only we know the id that we chose, so if that session exists, an attempt whose reply was lost made it.
        const made = await this.#request("session.peek", { sessionId: params.newSessionId }, "read").catch(() => null);
        if (made) return { session: made.session };
      }
      throw error;
    }
  }

  /** @type {Declared["subscribe"]} */
  subscribe(sessionId, afterSeq, handlers, options = {}) {
    return this.#sessions.add(sessionId, afterSeq, handlers, options);
  }

  /** @type {Declared["subscribeList"]} */
  subscribeList(handlers) {
    return this.#list.add(handlers);
  }

  waitingPrompts() {
    return waitingPrompts(this);
  }

  /** @type {Declared["onState"]} */
  onState(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /**
   * @param {string} sessionId
   * @param {import("./index.js").ExportFormat} [format]
   */
  async exportSession(sessionId, format = "markdown") {
    return this.#fetch(`export?${new URLSearchParams({ sessionId, format })}`, {});
  }

  /** @type {Declared["upload"]} */
  upload(source, options = {}) {
    return upload((path, init) => this.#fetch(path, init), source, options.signal);
  }

  /** @type {Declared["download"]} */
  download(url, options = {}) {
    return download((path, init) => this.#fetch(path, init), url, options);
  }

  close() {
    this.#end(new RpcError("closed", "the client was closed"), null);
  }

  /**
   * Resolves to a successful response, or to one that says that the range asked for is empty.
   * @param {string} path
   * @param {RequestInit} init
   */
  async #fetch(path, init) {
    if (this.#error) throw this.#error;
    const response = await this.#connection.fetch(path, init).catch((error) => {
      init.signal?.throwIfAborted();
      if (error instanceof RpcError) throw error;
      throw new RpcError("disconnected", `the gateway cannot be reached: ${error.cause?.message ?? error.message}`);
    });
    if (response.ok || response.status === 416) return response;
    throw await httpError(response);
  }

  /** @type {Outbox["add"]} */
  async #request(method, params, safety) {
    if (this.#error) throw this.#error;
    return this.#outbox.add(method, params, safety);
  }

  /** @param {any} message */
  #receive(message) {
    const { method, params } = message;
    if (!method) this.#outbox.answered([message].flat());
    else if (method === "session.committed") this.#sessions.committed(params.sessionId, params.events);
    else if (method === "session.closed") this.#sessions.closed(params.sessionId, new RpcError(params.kind, params.message));
    else if (method === "list.changed") this.#list.each((handlers) => handlers.onChanged?.(params.session));
    else if (method === "list.removed") this.#list.each((handlers) => handlers.onRemoved?.(params.sessionId));
    else if (method === "list.stale") this.#list.each((handlers) => handlers.onStale?.(params.lists));
  }

  /**
   * @param {RpcError} error
   * @param {RpcError | null} forSubscribers
   */
  #end(error, forSubscribers) {
    if (this.#state === "closed") return;
    this.#error = error;
    this.#connection.close();
    this.#outbox.end(error);
    this.#list.lost();
    this.#setState(error.kind === "closed" ? "closed" : "unauthorized");
    this.#sessions.end(forSubscribers);
  }

  /** @param {State} state */
  #setState(state) {
    if (state === this.#state) return;
    this.#state = state;
    for (const listener of [...this.#listeners]) runCallback(() => listener(state));
  }
}
