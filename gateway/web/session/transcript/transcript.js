// A bounded window of messages that slides as the reader scrolls, and never moves what is being read.

import { attempt } from "../../controls.js";
import { h } from "../../dom.js";
import { icon } from "../../icons.js";
import { PAGE } from "../history.js";

/** @import { History, Item, Page } from "../history.js" */
/** @import { Place } from "./place.js" */
/** @import { Rows, Stretch } from "./rows.js" */

const MOST_ROWS = 200;
const LOAD_MARGIN = 800;
const END_MARGIN = 12;

/** @param {Page} page @returns {Stretch} */
const stretchOf = ({ items, olderCursor, newerCursor, gapAtEnd }) => ({
  items,
  older: Boolean(olderCursor),
  newer: Boolean(newerCursor),
  gapAtEnd,
});

export class Transcript {
  /** @type {Stretch} */
  stretch = { items: [], older: false, newer: false };
  /** What comes after the newest message. */
  tail = h("div", { class: "transcript-tail" });
  scroller = h("div", { class: "transcript", role: "region", "aria-label": "Transcript", tabindex: "0" });
  #jumps = h("div", { class: "jumps", hidden: true });
  element = h("div", { class: "transcript-frame" }, this.scroller, this.#jumps);
  #paging = false;
  #wasFollowing = true;
  #history;
  #rows;
  #turn;
  #inOrder;

  /**
   * @param {History} history
   * @param {Rows} rows
   * @param {import("../turn.js").Turn} turn
   * @param {(work: () => Promise<void>) => Promise<boolean>} inOrder Keeps paging apart from live events.
   * @param {() => Promise<void>} toFirst
   */
  constructor(history, rows, turn, inOrder, toFirst) {
    this.#history = history;
    this.#rows = rows;
    this.#turn = turn;
    this.#inOrder = inOrder;
    /** @param {"arrow-up" | "arrow-down"} name @param {string} label @param {() => Promise<void>} go */
    const jump = (name, label, go) =>
      h("button", { type: "button", class: "button", onclick: attempt(() => inOrder(go)) }, icon(name), label);
    this.#jumps.append(
      jump("arrow-up", "First message", toFirst),
      jump("arrow-down", "Jump to latest", () => this.showLatest()),
    );
    this.scroller.append(rows.element, this.tail);
    this.scroller.addEventListener("scroll", () => this.#moved(), { passive: true });
    const sizes = new ResizeObserver(() => {
      if (this.#wasFollowing) this.#toEnd();
      this.#moved();
    });
    sizes.observe(this.scroller);
    history.closed.addEventListener("abort", () => sizes.disconnect());
  }

  /** Where the reader is. @returns {Place} */
  get place() {
    const anchor = this.#following ? undefined : this.#firstInView(this.stretch.items);
    const { asOfSeq, steps } = this.#history;
    if (!anchor) return { asOfSeq, steps };
    return {
      asOfSeq,
      steps,
      messageId: anchor.item.message.id,
      offset: anchor.top - this.scroller.getBoundingClientRect().top,
    };
  }

  /** Shows a page, scrolled to its end. @param {Page} page */
  async show(page) {
    await this.#draw(stretchOf(page));
    this.#toEnd();
    this.#moved();
  }

  async showLatest() {
    if (this.stretch.newer) return this.show(await this.#history.page());
    this.#toEnd();
    this.#moved();
  }

  async showFirst() {
    if (this.stretch.older) await this.#draw(stretchOf(await this.#history.page({ oldest: true })));
    this.scroller.scrollTop = 0;
    this.#moved();
  }

  /** Scrolls an element to a distance from the top of the view. @param {Element} element @param {number} offset */
  scrollTo(element, offset) {
    this.scroller.scrollTop += element.getBoundingClientRect().top - this.scroller.getBoundingClientRect().top - offset;
    this.#moved();
  }

  /** The open turn has changed, but the stored messages have not. */
  redraw() {
    return this.#draw(this.stretch);
  }

  /** Messages were added at the end of the history. */
  async grew() {
    if (this.stretch.newer) return;
    if (!this.stretch.items.length) return this.show(await this.#history.page());
    const following = this.#following;
    await this.#extend("newer");
    if (following && this.stretch.newer) await this.showLatest();
  }

  /** Any message may have changed. @param {Set<string>} removed */
  async reload(removed) {
    const kept = this.stretch.items.filter((item) => !removed.has(item.message.id));
    const anchor = this.#following ? undefined : (this.#firstInView(kept)?.item ?? kept.at(-1));
    const page = anchor && (await this.#history.find(anchor.message.id, MOST_ROWS / 2));
    if (page) await this.#draw(stretchOf(page));
    else await this.show(await this.#history.page({ limit: Math.max(PAGE, kept.length) }));
  }

  /** Makes a change below the messages, and stays at the end if the reader was there. @param {() => void} change */
  keepAtEnd(change) {
    const following = this.#following;
    change();
    if (following) this.#toEnd();
    this.#moved();
  }

  /**
   * Replaces part of a message. What is in the middle of the view stays there.
   * @param {Element} old
   * @param {Element} node
   */
  swap(old, node) {
    const view = this.scroller.getBoundingClientRect();
    const above = old.getBoundingClientRect().bottom < view.top + view.height / 2;
    const { scrollTop, scrollHeight } = this.scroller;
    this.keepAtEnd(() => {
      old.replaceWith(node);
      if (above) this.scroller.scrollTop = scrollTop + this.scroller.scrollHeight - scrollHeight;
    });
  }

  get #below() {
    return this.scroller.scrollHeight - this.scroller.scrollTop - this.scroller.clientHeight;
  }

  get #following() {
    return !this.stretch.newer && this.#below < END_MARGIN;
  }

  /** @param {"older" | "newer"} side */
  async #extend(side) {
    const edge = this.stretch.items.at(side === "older" ? 0 : -1);
    if (!edge) return;
    const more = stretchOf(await this.#history.beside(edge.message.id, side));
    const { older, newer, gapAtEnd } = this.stretch;
    const items = this.stretch.items.filter(
      (item) => item !== edge || !more.items.some((one) => one.message.id === edge.message.id),
    );
    if (side === "older") await this.#draw({ ...more, items: [...more.items, ...items], newer, gapAtEnd });
    else await this.#draw({ ...more, items: [...items, ...more.items], older });
  }

  /** @param {Stretch} wanted */
  async #draw(wanted) {
    const isPresent = this.#history.asOfSeq === null;
    const showRows = await this.#rows.prepare(wanted.items, isPresent ? this.#turn : null);
    this.#history.closed.throwIfAborted();

    // Nothing below awaits, so the reader cannot scroll between measuring and restoring.
    const { items, older, newer } = wanted;
    const following = this.#following && !newer;
    const anchor = following ? undefined : this.#firstInView(items);
    const middle = anchor ? items.indexOf(anchor.item) : items.length;
    const start = Math.max(0, Math.min(middle - MOST_ROWS / 2, items.length - MOST_ROWS));
    const end = start + MOST_ROWS;
    this.stretch = {
      ...wanted,
      items: items.slice(start, end),
      older: older || start > 0,
      newer: newer || end < items.length,
    };
    showRows(this.stretch);
    this.tail.hidden = this.stretch.newer || !isPresent;
    if (following) this.#toEnd();
    else if (anchor?.element.offsetParent)
      this.scroller.scrollTop += anchor.element.getBoundingClientRect().top - anchor.top;
    this.#moved();
  }

  /** @param {Item[]} items */
  #firstInView(items) {
    const view = this.scroller.getBoundingClientRect();
    for (const item of items) {
      const element = this.#rows.elementOf(item.message.id);
      // A result at the top of the window moves into its call once that is loaded, so it cannot hold the place.
      if (!element?.offsetParent || (item.message.role === "tool" && item !== items.at(-1))) continue;
      const { top, bottom } = element.getBoundingClientRect();
      if (bottom > view.top) return { item, element, top };
    }
    return undefined;
  }

  #toEnd() {
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  /** @returns {"older" | "newer" | undefined} */
  #wanted() {
    const { items, older, newer } = this.stretch;
    if (!this.scroller.clientHeight || !items.length) return undefined;
    // A full window that is too short to scroll would otherwise slide back and forth for ever.
    const hasRoom =
      items.length < MOST_ROWS || this.scroller.scrollHeight > this.scroller.clientHeight + 2 * LOAD_MARGIN;
    const margin = hasRoom ? LOAD_MARGIN : 1;
    if (older && this.scroller.scrollTop < margin && (hasRoom || this.#below > margin)) return "older";
    return newer && this.#below < margin && (hasRoom || this.scroller.scrollTop > margin) ? "newer" : undefined;
  }

  async #moved() {
    this.#wasFollowing = this.#following;
    this.#jumps.hidden = !this.stretch.newer && this.#below < this.scroller.clientHeight / 3 + END_MARGIN;
    /** @type {HTMLElement} */ (this.#jumps.firstChild).hidden =
      !this.stretch.older && this.scroller.scrollTop < LOAD_MARGIN;
    if (this.#paging || !this.#wanted()) return;
    this.#paging = true;
    const loaded = await this.#inOrder(async () => {
      const side = this.#wanted();
      if (side) await this.#extend(side);
    });
    this.#paging = false;
    if (loaded) requestAnimationFrame(() => this.#moved());
  }
}
