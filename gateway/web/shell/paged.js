/** Lists that are read from the gateway a page at a time. */

import { h, report } from "../dom.js";

const RETRY_MS = 1500;

/** @template T */
export class Paged {
  /** @type {T[]} */
  items = [];
  /** @type {string | null} */
  cursor = null;
  /** Sessions that the gateway has yet to index. While there are any, the list reloads itself. */
  pending = 0;
  loaded = false;
  /** This button goes after the items, and loads more when it scrolls into view. */
  moreButton = h("button", { class: "more", hidden: true, onclick: () => this.more() }, "Show more");

  #fetch;
  #onChange;
  #pages = 1;
  #run = 0;
  #timer = 0;
  #closed = false;
  /** Edits made while a load is under way, which its result may lack. @type {((items: T[]) => T[])[] | null} */
  #edits = null;
  #observer = new IntersectionObserver((seen) => seen.at(-1)?.isIntersecting && this.more());

  /**
   * @param {(cursor?: string) => Promise<{items: T[], nextCursor: string | null, pending?: number}>} fetch
   * @param {() => void} onChange
   */
  constructor(fetch, onChange) {
    this.#fetch = fetch;
    this.#onChange = onChange;
  }

  /** Read again as many pages as are shown, so that the reader keeps their place. */
  reload() {
    return this.#load(undefined, this.#pages);
  }

  more() {
    if (this.cursor && !this.#edits) void this.#load(this.cursor, 1);
  }

  /** @param {(items: T[]) => T[]} edit */
  edit(edit) {
    this.#edits?.push(edit);
    this.items = edit(this.items);
    this.#onChange();
  }

  close() {
    this.#closed = true;
    this.#run++;
    clearTimeout(this.#timer);
    this.#observer.disconnect();
  }

  /**
   * @param {string | undefined} after
   * @param {number} pages
   */
  async #load(after, pages) {
    if (this.#closed) return;
    const run = ++this.#run;
    const edits = (this.#edits = /** @type {((items: T[]) => T[])[]} */ ([]));
    clearTimeout(this.#timer);
    try {
      let cursor = after;
      let pending = after ? this.pending : 0;
      /** @type {T[]} */
      const read = [];
      do {
        const page = await this.#fetch(cursor);
        if (run !== this.#run) return;
        read.push(...page.items);
        cursor = page.nextCursor ?? undefined;
        pending = Math.max(pending, page.pending ?? 0);
      } while (cursor && --pages);
      if (after) this.#pages++;
      this.cursor = cursor ?? null;
      this.pending = pending;
      this.items = edits.reduce((items, edit) => edit(items), after ? [...this.items, ...read] : read);
      this.loaded = true;
      this.moreButton.hidden = !cursor;
      this.#onChange();
      // Observing the button again makes the observer fire if it is still in view, which loads the next page.
      this.#observer.disconnect();
      this.#observer.observe(this.moreButton);
      if (pending) this.#timer = window.setTimeout(() => this.reload(), RETRY_MS);
    } catch (error) {
      if (run === this.#run) report(error);
    } finally {
      if (run === this.#run) this.#edits = null;
    }
  }
}
