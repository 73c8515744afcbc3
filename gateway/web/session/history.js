// Reads of one session's history. Each asks for the history as of one `seq`, so that pages and live events always fit together.
// What is shown is read with links. What is written back is read inline, or its `data:` URLs would become links for everyone.

/** @import { Client } from "/client/index.js" */
/** @typedef {import("/client/types.js").Page} Page */
/** @typedef {Page["items"][number]} Item */
/** @typedef {Item["message"]} Message */
/** @typedef {Message["content"][number]} Block */
/** @typedef {"inline" | "links"} Form */

export const PAGE = 50;
const TAIL_STEP = 20;
const TAIL_REACH = 400;
const LINKS = /** @type {const} */ ({ attachments: "links" });

/** @param {string} url */
export const isLink = (url) => /^\/blobs\/[0-9a-f]{64}$/.test(url);

/** @param {unknown} error @param {string} kind */
export const isKind = (error, kind) => error instanceof Error && "kind" in error && error.kind === kind;

/** @param {unknown} error */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {Message} message */
export const isPrompt = (message) => message.role === "user" && (message.source?.kind ?? "user") === "user";

/** @param {Message} message */
export const textOf = (message) => message.content.flatMap((b) => (b.type === "text" ? [b.text] : [])).join("\n\n");

export class History {
  /** The last event that the view shows. */
  seq = -1;

  /**
   * @param {Client} client
   * @param {string} sessionId
   * @param {AbortSignal} closed
   * @param {(progress: number | null) => void} onProgress
   */
  constructor(client, sessionId, closed, onProgress) {
    this.client = client;
    this.sessionId = sessionId;
    this.closed = closed;
    this.onProgress = onProgress;
  }

  open() {
    const params = { sessionId: this.sessionId, limit: PAGE, ...LINKS };
    return this.#prepared(
      () => this.client.call("session.open", params),
      (opened) => opened.history,
    );
  }

  /** @param {{cursor?: string}} [params] */
  page(params) {
    const all = { sessionId: this.sessionId, limit: PAGE, asOfSeq: this.seq, ...LINKS, ...params };
    return this.#prepared(
      () => this.client.call("history.page", all),
      (page) => page,
    );
  }

  /** @param {string} messageId @param {number} before @param {number} after @param {Form} attachments */
  around(messageId, before, after, asOfSeq = this.seq, attachments = "links") {
    const params = { sessionId: this.sessionId, messageId, before, after, asOfSeq, attachments };
    return this.#prepared(
      () => this.client.call("history.window", params),
      (page) => page,
    );
  }

  /** The page before or after a message, not including that message. @param {string} messageId @param {"older" | "newer"} side */
  async beside(messageId, side) {
    const page = await (side === "older" ? this.around(messageId, PAGE, 0) : this.around(messageId, 0, PAGE));
    const items = page.items.filter((item) => item.message.id !== messageId);
    const cursor = side === "older" ? page.olderCursor : page.newerCursor;
    // A very large message fills a page by itself.
    return !items.length && cursor ? this.page({ cursor }) : { ...page, items };
  }

  /** The version of a message that an item shows, with its attachments inline. @param {Item} item */
  async inline({ message, seq }) {
    return (await this.around(message.id, 0, 0, seq, "inline")).items[0].message;
  }

  /** A message's versions, oldest first, without the repeats that an undo writes. @param {string} messageId */
  async versions(messageId) {
    const params = { sessionId: this.sessionId, messageId, ...LINKS };
    /** @type {Item[]} */
    const found = [];
    /** @type {string | null} */
    let cursor = null;
    do {
      /** @type {{items: Item[], nextCursor: string | null}} */
      const page = await this.client.call("history.versions", { ...params, cursor });
      found.push(...page.items);
      cursor = page.nextCursor;
    } while (cursor);
    const contents = found.map((item) => JSON.stringify(item.message.content));
    return found.filter((_, at) => contents[at] !== contents[at - 1]);
  }

  /** The last turn's end, unless the history was edited since. No page holds it, so look near the end of the log. */
  async lastEnd() {
    for (let last = this.seq; last >= 0 && last > this.seq - TAIL_REACH; last -= TAIL_STEP) {
      const events = [];
      for (let afterSeq = Math.max(-1, last - TAIL_STEP); afterSeq < last;) {
        const params = { sessionId: this.sessionId, afterSeq, limit: last - afterSeq, ...LINKS };
        const page = await this.client.call("session.events", params);
        events.push(...page.events);
        afterSeq = page.hasMore ? afterSeq + page.events.length : last;
      }
      const found = events.reverse().find((event) => /^(turn|message|history)\//.test(event.type));
      if (found) return found.type === "turn/end" ? found.data : null;
    }
    return null;
  }

  /** The `seq` of the first end of a turn after an event. @param {number} afterSeq */
  async nextEnd(afterSeq) {
    for (;;) {
      const params = { sessionId: this.sessionId, afterSeq, ...LINKS };
      const { events, hasMore } = await this.client.call("session.events", params);
      const end = events.find((event) => event.type === "turn/end");
      if (end) return end.seq;
      if (!hasMore) throw new Error("The turn has not ended.");
      afterSeq += events.length;
    }
  }

  /** @template T @param {() => Promise<T>} read @param {(result: T) => Page} pageOf @returns {Promise<T>} */
  async #prepared(read, pageOf) {
    try {
      for (;;) {
        const result = await read();
        this.closed.throwIfAborted();
        const page = pageOf(result);
        if (page.status !== "preparing") return result;
        this.onProgress(page.progress ?? 0);
      }
    } finally {
      this.onProgress(null);
    }
  }
}
