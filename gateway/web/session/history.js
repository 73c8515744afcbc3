// Reads of one session's history. Each asks for the history as of one `seq`, so that pages and live events always fit
// together. What is shown is read with links. What is written back is read inline, or its `data:` URLs would become
// links for everyone.

import { isKind } from "../errors.js";

/** @import { Client } from "/client/index.js" */
/** @typedef {import("/client/types.js").Page} Page */
/** @typedef {Page["items"][number]} Item */
/** @typedef {Item["message"]} Message */
/** @typedef {Message["content"][number]} Block */
/** @typedef {"inline" | "links"} Form */

export const PAGE = 50;
const LAST_EVENTS = 30;
const LINKS = /** @type {const} */ ({ attachments: "links" });

/** @param {string} url */
export const isLink = (url) => /^\/blobs\/[0-9a-f]{64}$/.test(url);

/** @param {Message} message */
export const isPrompt = (message) => message.role === "user" && (message.source?.kind ?? "user") === "user";

/** @param {Message} message */
export const textOf = (message) => message.content.flatMap((b) => (b.type === "text" ? [b.text] : [])).join("\n\n");

/** A draft is shown as an item that has no version yet. @param {Item} item */
export const isDraft = (item) => item.version === 0;

export class History {
  /** The last event that the view has taken in. */
  seq = -1;
  /** The earlier `seq` that is read instead, while the reader is on another branch. @type {number | null} */
  asOfSeq = null;
  /**
   * The pagers that led there, each at the way that was taken.
   * @type {import("./transcript/branches.js").Junction[]}
   */
  steps = [];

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

  async open() {
    const params = { sessionId: this.sessionId, limit: PAGE, marks: true, ...LINKS };
    const opened = await this.#prepared(
      () => this.client.call("session.open", params),
      ({ history }) => history,
    );
    this.seq = opened.seq;
    return opened;
  }

  /** @param {{cursor?: string, oldest?: boolean, limit?: number}} [params] */
  page(params) {
    const all = { ...this.#reading(), limit: PAGE, ...params };
    return this.#prepared(
      () => this.client.call("history.page", all),
      (page) => page,
    );
  }

  /** The page around a message, or null if it is not in the history. @param {string} messageId @param {number} reach */
  find(messageId, reach, asOfSeq = this.asOfSeq ?? this.seq) {
    return this.#window({ messageId, before: reach, after: reach, asOfSeq }).catch((error) => {
      if (!isKind(error, "not_found")) throw error;
      return null;
    });
  }

  /**
   * The page before or after a message. It has that message too, if there is room.
   * @param {string} messageId
   * @param {"older" | "newer"} side
   */
  async beside(messageId, side) {
    const page = await this.#window({
      messageId,
      before: side === "older" ? PAGE : 0,
      after: side === "older" ? 0 : PAGE,
    });
    const cursor = side === "older" ? page.olderCursor : page.newerCursor;
    // A very large message fills a page by itself.
    return page.items.length === 1 && cursor ? this.page({ cursor }) : page;
  }

  /** The version of a message that an item shows, with its attachments inline. @param {Item} item */
  async inline({ message, seq }) {
    const page = await this.#window({
      messageId: message.id,
      before: 0,
      after: 0,
      asOfSeq: seq,
      attachments: "inline",
    });
    return page.items[0].message;
  }

  /** A message's versions up to this one, oldest first, without the repeats that an undo writes. @param {Item} item */
  async versions({ message, seq }) {
    const params = { sessionId: this.sessionId, messageId: message.id, ...LINKS };
    let page = await this.client.call("history.versions", params);
    const found = [...page.items];
    while (page.nextCursor) {
      page = await this.client.call("history.versions", { ...params, cursor: page.nextCursor });
      found.push(...page.items);
    }
    const contents = found.map((item) => JSON.stringify(item.message.content));
    return found.filter((item, at) => item.seq <= seq && contents[at] !== contents[at - 1]);
  }

  /**
   * Whether the message ever had other content. The version just before mostly tells, and is cheap.
   * @param {Item} item
   */
  async wasEdited(item) {
    if (item.version < 2) return false;
    const { id, content } = item.message;
    const before = (await this.find(id, 0, item.seq - 1))?.items[0].message;
    if (before && JSON.stringify(before.content) !== JSON.stringify(content)) return true;
    return (await this.versions(item)).length > 1;
  }

  /** Latest first. @param {string | null} cursor @param {number} limit */
  branches(cursor, limit) {
    return this.client.call("history.branches", { sessionId: this.sessionId, cursor, limit });
  }

  /** The last few events. If a page cannot reach the end of the log this is empty, as older ones would mislead. */
  async lastEvents() {
    const afterSeq = Math.max(-1, this.seq - LAST_EVENTS);
    const params = { sessionId: this.sessionId, afterSeq, limit: this.seq - afterSeq, ...LINKS };
    const { events } = await this.client.call("session.events", params);
    return events.at(-1)?.seq === this.seq ? events : [];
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

  #reading() {
    return { sessionId: this.sessionId, asOfSeq: this.asOfSeq ?? this.seq, marks: true, ...LINKS };
  }

  /** @param {{messageId: string, before: number, after: number, asOfSeq?: number, attachments?: Form}} params */
  #window(params) {
    const all = { ...this.#reading(), ...params };
    return this.#prepared(
      () => this.client.call("history.window", all),
      (page) => page,
    );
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
