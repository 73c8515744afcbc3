/** Lists that are read from the gateway a page at a time. */

import { RpcError } from "/client/index.js";
import { h } from "./dom.js";
import { throttled } from "./throttle.js";
import { report } from "./toasts.js";

const POLL_MS = 1500;
const RETRY_MS = 10_000;
const PASSING = new Set(["storage", "overloaded"]); // the kinds of error that go away by themselves
const LARGEST_PAGE = 500;

/**
 * @template T
 * @typedef {object} Options
 * @property {() => void} onChange
 * @property {number} [step] How many items show at first, and how many "Show more" adds.
 * @property {(items: T[]) => T[]} [visible] Chooses and orders the items to show.
 * @property {boolean} [polls] Whether to reload while the gateway has sessions left to index.
 * @property {(error: unknown) => void} [onError]
 */
/**
 * A change to the items. `last` is the last item that was read, unless the list was read to its end.
 * @template T
 * @typedef {(items: T[], last: T | undefined) => T[]} Edit
 */

/** @template T */
export class Paged {
  /** @type {T[]} */
  items = [];
  /** Sessions that the gateway has yet to index. */
  pending = 0;
  loaded = false;
  /** Whether "Show more" presses itself when it scrolls into view. */
  endless = true;

  #fetch;
  #options;
  #step;
  #added = 0;
  /** @type {string | undefined} */
  #cursor;
  /** @type {T | undefined} */
  #last;
  #run = 0;
  #timer = 0;
  #closed = false;
  /** Edits made while a load is under way, which its result may lack. @type {Edit<T>[] | null} */
  #edits = null;
  #button = h("button", { class: "more", onclick: () => this.#showMore() }, "Show more");
  #observer = new IntersectionObserver((seen) => this.endless && seen.at(-1)?.isIntersecting && this.#showMore());

  /**
   * @param {(cursor: string | undefined, limit: number) =>
   *   Promise<{items: T[], nextCursor: string | null, pending?: number}>} fetch
   * @param {Options<T>} options
   */
  constructor(fetch, options) {
    this.#fetch = fetch;
    this.#options = options;
    this.#step = options.step ?? 50;
  }

  get loading() {
    return this.#edits !== null;
  }

  get shown() {
    return this.#visible(this.items).slice(0, this.#wanted);
  }

  /** The button that goes after the items, if there are more. */
  get more() {
    return this.#cursor || this.#visible(this.items).length > this.#wanted ? [this.#button] : [];
  }

  /** How many items "Show more" has added. */
  get added() {
    return this.#added;
  }

  set added(count) {
    this.#added = count;
    this.fill();
  }

  /** @param {number} count */
  set step(count) {
    this.#step = count;
    this.fill();
  }

  /** Read again as many items as are shown, so that the reader keeps their place. */
  reload() {
    return this.#load([], undefined);
  }

  /** Reload soon. This is for notifications, which may come by the thousand. */
  refresh = throttled(() => this.reload());

  /** Read on, if fewer items show than should. */
  fill() {
    if (this.#cursor && !this.loading && this.#missing(this.items) > 0) void this.#load(this.items, this.#cursor);
  }

  /** @param {Edit<T>} edit It returns the same array if it changes nothing. */
  edit(edit) {
    this.#edits?.push(edit);
    const items = edit(this.items, this.#last);
    if (items === this.items) return;
    this.items = items;
    this.#options.onChange();
    this.fill();
  }

  close() {
    this.#closed = true;
    this.#run++;
    clearTimeout(this.#timer);
    this.#observer.disconnect();
  }

  get #wanted() {
    return this.#step + this.#added;
  }

  /** @param {T[]} items */
  #visible(items) {
    return this.#options.visible?.(items) ?? items;
  }

  /** @param {T[]} items */
  #missing(items) {
    return this.#wanted - this.#visible(items).length;
  }

  #showMore() {
    if (this.loading) return;
    this.added += Math.max(this.#step, 20);
    this.#changed();
  }

  #changed() {
    this.#options.onChange();
    // Observing the button again makes the observer fire if it is still in view.
    this.#observer.disconnect();
    if (!this.loading) this.#observer.observe(this.#button);
  }

  /**
   * Read until there is enough to show. A page may be short or empty, or hold only items that are not shown.
   * @param {T[]} items
   * @param {string | undefined} cursor
   */
  async #load(items, cursor) {
    if (this.#closed) return;
    const run = ++this.#run;
    const edits = (this.#edits = /** @type {Edit<T>[]} */ ([]));
    const replacing = this.loaded && !cursor;
    let last = cursor ? this.#last : undefined;
    let pending = cursor ? this.pending : 0;
    clearTimeout(this.#timer);
    try {
      while (this.loading) {
        const limit = Math.min(LARGEST_PAGE, Math.max(this.#missing(items) + 1, items.length, 1));
        const page = await this.#fetch(cursor, limit);
        if (run !== this.#run) return;
        cursor = page.nextCursor ?? undefined;
        last = cursor ? (page.items.at(-1) ?? last) : undefined;
        pending = Math.max(pending, page.pending ?? 0);
        items = edits.reduce((all, edit) => edit(all, last), [...items, ...page.items]);
        if (!cursor || this.#missing(items) <= 0) this.#edits = null;
        else if (replacing || !page.items.length) continue; // What is on screen stays until there is something better.
        [this.items, this.#cursor, this.#last, this.pending, this.loaded] = [items, cursor, last, pending, true];
        this.#changed();
        if (run !== this.#run) return;
      }
      if (pending && this.#options.polls) this.#timer = window.setTimeout(this.refresh, POLL_MS);
    } catch (error) {
      if (run !== this.#run) return;
      this.#edits = null;
      if (error instanceof RpcError && PASSING.has(error.kind)) this.#timer = window.setTimeout(this.refresh, RETRY_MS);
      (this.#options.onError ?? report)(error);
    }
  }
}
