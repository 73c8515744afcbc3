// A bounded window of messages that slides as the reader scrolls, and never moves what is being read.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { isKind, PAGE } from "./history.js";
import { gapNotice } from "./notices.js";
import { markRunningCalls } from "./running-calls.js";

/** @import { History, Item, Page } from "./history.js" */

const MOST_ROWS = 200;
const LOAD_MARGIN = 800;
const END_MARGIN = 12;

export class Transcript {
  /** @type {{item: Item, node: HTMLElement}[]} */
  #rows = [];
  #older = false;
  #newer = false;
  #paging = false;
  #wasFollowing = true;
  #list = h("div", { class: "messages" });
  #gapAtEnd = h("div", { class: "messages" });
  /** What comes after the newest message. */
  tail = h("div", { class: "transcript-tail" });
  #scroller = h(
    "div",
    { class: "transcript", role: "region", "aria-label": "Transcript", tabindex: "0" },
    this.#list,
    this.#gapAtEnd,
    this.tail,
  );
  #jump = h("button", { type: "button", class: "button jump", hidden: "" }, icon("arrow-down"), "Jump to latest");
  element = h("div", { class: "transcript-frame" }, this.#scroller, this.#jump);

  /**
   * @param {History} history
   * @param {(item: Item) => Promise<HTMLElement>} build
   * @param {(work: () => Promise<void>) => Promise<boolean>} inOrder Keeps paging apart from live events.
   */
  constructor(history, build, inOrder) {
    this.history = history;
    this.build = build;
    this.inOrder = inOrder;
    this.#scroller.addEventListener("scroll", () => this.#moved(), { passive: true });
    this.#jump.addEventListener("click", () => inOrder(() => this.showLatest()));
    const sizes = new ResizeObserver(() => {
      if (this.#wasFollowing) this.#toEnd();
      this.#moved();
    });
    sizes.observe(this.#scroller);
    history.closed.addEventListener("abort", () => sizes.disconnect());
  }

  get items() {
    return this.#rows.map((row) => row.item);
  }

  get #below() {
    return this.#scroller.scrollHeight - this.#scroller.scrollTop - this.#scroller.clientHeight;
  }

  get #following() {
    return !this.#newer && this.#below < END_MARGIN;
  }

  /** Replaces all the rows, and scrolls to the end of a page or to one of its messages. @param {Page} page @param {string} [messageId] */
  async reset(page, messageId) {
    this.#rows = [];
    await this.#showPage(page);
    const node = this.#rows.find((row) => row.item.message.id === messageId)?.node;
    if (node) node.scrollIntoView({ block: node.offsetHeight > this.#scroller.clientHeight ? "start" : "center" });
    else this.#toEnd();
    this.#moved();
  }

  async showLatest() {
    if (this.#newer) await this.#showPage(await this.history.page());
    this.#toEnd();
    this.#moved();
  }

  /** Messages were added at the end of the history. */
  async grew() {
    if (this.#newer) return;
    if (!this.#rows.length) return this.#showPage(await this.history.page());
    const following = this.#following;
    await this.#extend("newer");
    if (following && this.#newer) await this.showLatest();
  }

  /** Any message may have changed. @param {Set<string>} removed */
  async edited(removed) {
    const kept = this.#rows.filter((row) => !removed.has(row.item.message.id));
    const anchor = this.#following ? undefined : (this.#firstInView(kept) ?? kept.at(-1));
    if (anchor) {
      try {
        return await this.#showPage(await this.history.around(anchor.item.message.id, PAGE, PAGE));
      } catch (error) {
        if (!isKind(error, "not_found")) throw error;
      }
    }
    await this.#showPage(await this.history.page());
    this.#toEnd();
  }

  /**
   * @param {boolean} running Whether a turn is open. Its results may lie beyond a window that is not at the end.
   * @param {Set<unknown>} unapproved The ids of the calls that wait for permission.
   */
  markRunning(running, unapproved) {
    markRunningCalls(this.#list, running && !this.#newer ? this.#rows : [], unapproved);
  }

  /** Makes a change below the messages, and stays at the end if the reader was there. @param {() => void} change */
  follow(change) {
    const following = this.#following;
    change();
    if (following) this.#toEnd();
    this.#moved();
  }

  /** Replaces part of a message. What is in the middle of the view stays there. @param {Element} old @param {Element} node */
  swap(old, node) {
    const view = this.#scroller.getBoundingClientRect();
    const above = old.getBoundingClientRect().bottom < view.top + view.height / 2;
    const { scrollTop, scrollHeight } = this.#scroller;
    this.follow(() => {
      old.replaceWith(node);
      if (above) this.#scroller.scrollTop = scrollTop + this.#scroller.scrollHeight - scrollHeight;
    });
  }

  /** @param {Page} page */
  #showPage(page) {
    this.#noteEnd(page);
    return this.#show(page.items, Boolean(page.olderCursor), Boolean(page.newerCursor));
  }

  /** @param {Page} page */
  #noteEnd({ gapAtEnd }) {
    this.#gapAtEnd.replaceChildren(...(gapAtEnd ? [gapNotice(gapAtEnd)] : []));
  }

  /** @param {Item} item */
  async #row(item) {
    const node = await this.build(item);
    return { item, node: item.gapBefore ? h("div", {}, gapNotice(item.gapBefore), node) : node };
  }

  /** @param {"older" | "newer"} side */
  async #extend(side) {
    const { items } = this;
    const edge = items.at(side === "older" ? 0 : -1);
    if (!edge) return;
    const page = await this.history.beside(edge.message.id, side);
    if (side === "newer") this.#noteEnd(page);
    if (side === "older") await this.#show([...page.items, ...items], Boolean(page.olderCursor), this.#newer);
    else await this.#show([...items, ...page.items], this.#older, Boolean(page.newerCursor));
  }

  /** @param {Item[]} items @param {boolean} older @param {boolean} newer */
  async #show(items, older, newer) {
    const key = (/** @type {Item} */ item) => `${item.seq} ${Boolean(item.gapBefore)} ${item.message.id}`;
    const known = new Map(this.#rows.map((row) => [key(row.item), row]));
    const all = await Promise.all(items.map((item) => known.get(key(item)) ?? this.#row(item)));

    // Nothing below awaits, so the reader cannot scroll between measuring and restoring.
    const following = this.#following && !newer;
    const anchor = following ? undefined : this.#firstInView(all.filter((row) => row.node.isConnected));
    const top = anchor?.node.getBoundingClientRect().top ?? 0;
    const middle = anchor ? all.indexOf(anchor) : all.length;
    const start = Math.max(0, Math.min(middle - MOST_ROWS / 2, all.length - MOST_ROWS));
    this.#rows = all.slice(start, start + MOST_ROWS);
    this.#older = older || start > 0;
    this.#newer = newer || start + MOST_ROWS < all.length;
    this.#place(this.#rows.map((row) => row.node));
    this.tail.hidden = this.#gapAtEnd.hidden = this.#newer;
    if (following) this.#toEnd();
    else if (anchor) this.#scroller.scrollTop += anchor.node.getBoundingClientRect().top - top;
    this.#moved();
  }

  /** Rows that stay are not touched, so they keep their focus and selection. @param {HTMLElement[]} nodes */
  #place(nodes) {
    const wanted = new Set(/** @type {Element[]} */ (nodes));
    for (const child of [...this.#list.children]) if (!wanted.has(child)) child.remove();
    let next = this.#list.firstElementChild;
    for (const node of nodes) {
      if (node === next) next = node.nextElementSibling;
      else this.#list.insertBefore(node, next);
    }
  }

  /** @template {{node: HTMLElement}} Row @param {Row[]} rows */
  #firstInView(rows) {
    const { top } = this.#scroller.getBoundingClientRect();
    return rows.find((row) => row.node.getBoundingClientRect().bottom > top);
  }

  #toEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** @returns {"older" | "newer" | undefined} */
  #wanted() {
    if (!this.#scroller.clientHeight || !this.#rows.length) return undefined;
    if (this.#older && this.#scroller.scrollTop < LOAD_MARGIN) return "older";
    return this.#newer && this.#below < LOAD_MARGIN ? "newer" : undefined;
  }

  async #moved() {
    this.#wasFollowing = this.#following;
    this.#jump.hidden = !this.#newer && this.#below < this.#scroller.clientHeight / 3 + END_MARGIN;
    if (this.#paging || !this.#wanted()) return;
    this.#paging = true;
    const loaded = await this.inOrder(async () => {
      const side = this.#wanted();
      if (side) await this.#extend(side);
    });
    this.#paging = false;
    if (loaded) requestAnimationFrame(() => this.#moved());
  }
}
