// Subscriptions. The gateway keeps one for each session on a connection, so subscribers share it.

import { RpcError, runCallback } from "./errors.js";

/**
 * @typedef {(method: string, params: Record<string, any>) => Promise<any>} Request
 * @typedef {import("./types.js").Event} Event
 * @typedef {import("./index.js").ListHandlers} ListHandlers
 * @typedef {{handlers: import("./index.js").SessionHandlers, seq: number, time?: number, links: boolean, logId?: string}} Subscriber
 * @typedef {{subscribers: Set<Subscriber>, stale: boolean, syncing: boolean, resumed: boolean, links?: boolean}} Feed
 */

export class SessionFeeds {
  /** @type {Map<string, Feed>} */
  #feeds = new Map();
  #request;

  /** @param {Request} request */
  constructor(request) {
    this.#request = request;
  }

  /**
   * @param {string} sessionId
   * @param {number} seq
   * @param {Subscriber["handlers"]} handlers
   * @param {import("./index.js").SubscribeOptions} options
   */
  add(sessionId, seq, handlers, { attachments = "inline", logId }) {
    if (attachments !== "inline" && attachments !== "links") throw new TypeError('attachments must be "inline" or "links"');
    if (!Number.isInteger(seq) || seq < -1) throw new TypeError("afterSeq must be an integer, -1 or more");
    const feed = this.#feeds.get(sessionId) ?? { subscribers: new Set(), stale: false, syncing: false, resumed: false };
    const subscriber = { handlers, seq, logId, links: attachments === "links" };
    this.#feeds.set(sessionId, feed);
    feed.subscribers.add(subscriber);
    this.#sync(sessionId, feed);
    return () => {
      if (feed.subscribers.delete(subscriber) && !feed.subscribers.size) this.#sync(sessionId, feed);
    };
  }

  resume() {
    for (const [sessionId, feed] of this.#feeds) {
      feed.resumed = true;
      this.#sync(sessionId, feed);
    }
  }

  /**
   * @param {string} sessionId
   * @param {Event[]} events
   */
  committed(sessionId, events) {
    const feed = this.#feeds.get(sessionId);
    for (const subscriber of feed?.subscribers ?? []) {
      if (feed?.links && !subscriber.links) continue; // The subscription made for it will send these again, inline.
      const fresh = events.filter((event) => event.seq > subscriber.seq);
      // A new subscriber may need earlier events first. The subscription made for it will send these again.
      if (fresh[0]?.seq !== subscriber.seq + 1) continue;
      ({ seq: subscriber.seq, time: subscriber.time } = fresh[fresh.length - 1]);
      runCallback(() => subscriber.handlers.onEvents(fresh));
    }
  }

  /**
   * @param {string} sessionId
   * @param {RpcError} error
   * @param {Subscriber[]} [only]
   */
  closed(sessionId, error, only) {
    const feed = this.#feeds.get(sessionId);
    if (!feed) return;
    for (const subscriber of only ?? [...feed.subscribers]) {
      if (feed.subscribers.delete(subscriber)) runCallback(() => subscriber.handlers.onClosed?.(error));
    }
    if (!feed.subscribers.size) this.#sync(sessionId, feed);
  }

  /** @param {RpcError | null} error What to tell the subscribers, if anything. */
  end(error) {
    for (const [sessionId, feed] of [...this.#feeds]) {
      if (error) this.closed(sessionId, error);
      else feed.subscribers.clear();
    }
  }

  /**
   * Bring the gateway's subscription in line with the subscribers, one call at a time.
   * @param {string} sessionId
   * @param {Feed} feed
   */
  async #sync(sessionId, feed) {
    feed.stale = true;
    if (feed.syncing) return;
    feed.syncing = true;
    while (feed.stale) {
      feed.stale = false;
      const current = [...feed.subscribers];
      try {
        if (feed.resumed) await this.#checkLog(sessionId, current);
        feed.resumed = false;
        const links = [...feed.subscribers].every((subscriber) => subscriber.links);
        if (feed.subscribers.size && (links || !feed.links)) {
          await this.#subscribe(sessionId, feed, links);
        } else {
          // Events with links may be on their way until this is answered, so a change to inline also waits for it.
          await this.#request("session.unsubscribe", { sessionId });
          feed.links = false;
          feed.stale ||= feed.subscribers.size > 0;
        }
      } catch (caught) {
        const error = /** @type {RpcError} */ (caught);
        if (current.length && error.kind !== "disconnected") this.closed(sessionId, error, current);
      }
    }
    feed.syncing = false;
    if (!feed.subscribers.size) this.#feeds.delete(sessionId);
  }

  /**
   * @param {string} sessionId
   * @param {Feed} feed
   * @param {boolean} links
   */
  async #subscribe(sessionId, feed, links) {
    const subscribers = [...feed.subscribers];
    const afterSeq = Math.min(...subscribers.map((subscriber) => subscriber.seq));
    feed.links = links;
    const { logId } = await this.#request("session.subscribe", { sessionId, afterSeq, ...(links && { attachments: "links" }) });
    // A redaction keeps every `seq` and time, so only the id shows one that happened while we were away.
    for (const subscriber of subscribers) {
      if ((subscriber.logId ??= logId) !== logId) this.#replaced(sessionId, subscriber);
    }
  }

  /**
   * @param {string} sessionId
   * @param {Subscriber} subscriber
   */
  #replaced(sessionId, subscriber) {
    this.closed(sessionId, new RpcError("not_found", `the log of session ${sessionId} was replaced`), [subscriber]);
  }

  /**
   * While we were disconnected, the log may have been repaired or recreated, and a `seq` then names another event.
   * @param {string} sessionId
   * @param {Subscriber[]} subscribers
   */
  async #checkLog(sessionId, subscribers) {
    for (const subscriber of subscribers) {
      const { seq, time } = subscriber;
      if (seq < 0) continue;
      const { events: [last], damage } = await this.#request("session.events", { sessionId, afterSeq: seq - 1, limit: 1 });
      if (last ? time === undefined || time === last.time : damage) continue;
      this.#replaced(sessionId, subscriber);
    }
  }
}

export class ListFeed {
  /** @type {Set<{handlers: ListHandlers, ready: boolean}>} */
  #subscribers = new Set();
  /** @type {"off" | "pending" | "on" | "with stale"} */
  #state = "off";
  #request;

  /** @param {Request} request */
  constructor(request) {
    this.#request = request;
  }

  /** @param {ListHandlers} handlers */
  add(handlers) {
    const subscriber = { handlers, ready: false };
    this.#subscribers.add(subscriber);
    queueMicrotask(() => this.sync());
    return () => {
      this.#subscribers.delete(subscriber);
      this.sync();
    };
  }

  lost() {
    if (this.#state !== "pending") this.#state = "off";
    for (const subscriber of this.#subscribers) subscriber.ready = false;
  }

  /** @param {(handlers: ListHandlers) => void} callback */
  each(callback) {
    for (const { handlers, ready } of this.#subscribers) if (ready) runCallback(() => callback(handlers));
  }

  async sync() {
    // A gateway of an earlier release would refuse `stale`, so it is sent only if somebody needs it.
    const stale = [...this.#subscribers].some(({ handlers }) => handlers.onStale);
    const wanted = stale ? "with stale" : this.#subscribers.size ? "on" : "off";
    if (this.#state === "pending") return;
    if (this.#state !== wanted) {
      // Subscribing again drops what the gateway had yet to send, so every subscriber gets a reset.
      for (const subscriber of this.#subscribers) subscriber.ready = false;
      this.#state = "pending";
      try {
        await this.#request(wanted === "off" ? "list.unsubscribe" : "list.subscribe", stale ? { stale } : {});
      } catch {
        this.#state = "off"; // Only a lost connection fails these, and the next one syncs again.
        return;
      }
      this.#state = wanted;
      return void this.sync();
    }
    for (const subscriber of this.#subscribers) {
      if (subscriber.ready) continue;
      subscriber.ready = true;
      runCallback(() => subscriber.handlers.onReset?.());
    }
  }
}
