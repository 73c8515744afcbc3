// Takes the reader to a message, a search hit, the place where they were, or another branch.

import { button } from "../../controls.js";
import { h } from "../../dom.js";
import { href } from "../../route.js";
import { PAGE } from "../history.js";
import { notice } from "../notices.js";
import { reveal } from "./reveal.js";

/** @import { Junction } from "./branches.js" */
/** @import { History } from "../history.js" */
/** @import { Place } from "./place.js" */

export class Navigation {
  /** Says so while an earlier branch is shown. */
  element = h("div");
  #history;
  #transcript;
  #rows;
  #branchNotice;

  /**
   * @param {History} history
   * @param {import("./transcript.js").Transcript} transcript
   * @param {import("./rows.js").Rows} rows
   * @param {{carryOn: () => unknown, leave: () => unknown}} branchActions
   */
  constructor(history, transcript, rows, { carryOn, leave }) {
    this.#history = history;
    this.#transcript = transcript;
    this.#rows = rows;
    const buttons = [button("Continue from here", carryOn, "primary"), button("Back to the current one", leave)];
    const detail = h("span", null, "It is the whole conversation as it was then, without any later change. ");
    detail.append(
      h("span", { class: "while-idle" }, "A new prompt continues from it."),
      h("span", { class: "while-running" }, "A reply is in progress on the current one."),
    );
    buttons[0].classList.add("while-idle");
    this.#branchNotice = notice("status", "You are reading another branch", detail, ...buttons);
    this.#branchNotice.classList.add("branch");
  }

  /**
   * Goes to a message, or without one to the start. In the present history it follows a link, so that Back returns.
   * @param {string} [messageId]
   */
  async visit(messageId) {
    const link = href({ session: this.#history.sessionId, ...(messageId ? { message: messageId } : { at: "start" }) });
    if (this.#history.asOfSeq === null && link !== location.hash) location.hash = link;
    else if (messageId) await this.toMessage(messageId, []);
    else await this.#transcript.showFirst();
  }

  /**
   * Resolves to whether the message is in the history.
   * @param {string} messageId
   * @param {string[]} terms
   */
  async toMessage(messageId, terms) {
    if (!(await this.#showAround(messageId))) return false;
    const target = await reveal(this.#rows.partsOf(messageId), terms);
    const { clientHeight } = this.#transcript.scroller;
    target?.scrollIntoView({ block: "nearest", inline: "center" });
    if (target)
      this.#transcript.scrollTo(target, Math.max(0, (clientHeight - target.getBoundingClientRect().height) / 2));
    return true;
  }

  /**
   * Goes to the end if the place's message is gone.
   * @param {Place} place
   * @param {import("../history.js").Page} latest
   */
  async toPlace({ messageId, offset = 0 }, latest) {
    const isShown = messageId && (this.#rows.elementOf(messageId) || (await this.#showAround(messageId)));
    const element = isShown && this.#rows.elementOf(messageId);
    // The message is shorter than it was if the reader had unfolded some of it.
    if (element) this.#transcript.scrollTo(element, Math.max(offset, 40 - element.offsetHeight));
    else await this.#transcript.show(this.#history.asOfSeq === null ? latest : await this.#history.page());
  }

  /**
   * The pager stays where it is on the screen, and keeps the focus.
   * @param {Junction} step
   * @param {string} pressed
   */
  async stepPager(step, pressed) {
    const { afterId } = step;
    const { scroller } = this.#transcript;
    const pager = () => scroller.querySelector(`.pager[data-after="${CSS.escape(afterId ?? "")}"]`);
    const offset = (pager()?.getBoundingClientRect().top ?? 0) - scroller.getBoundingClientRect().top;
    // The steps that came after this pager's belong to the way that is being left.
    const { steps } = this.#history;
    const at = steps.findIndex((earlier) => earlier.afterId === afterId);
    this.setBranch(step.ways[step.shown], [...(at < 0 ? steps : steps.slice(0, at)), step]);
    const page =
      afterId === null ? await this.#history.page({ oldest: true }) : await this.#history.find(afterId, PAGE);
    await this.#transcript.show(page ?? (await this.#history.page()));
    const shown = pager();
    if (shown) this.#transcript.scrollTo(shown, offset);
    /** @type {HTMLElement | undefined} */ (shown?.querySelector(`[aria-label="${pressed}"]`))?.focus({
      preventScroll: true,
    });
  }

  /** The reader keeps their place, if the branch has it. @param {number | null} seq */
  toBranch(seq) {
    this.setBranch(seq, []);
    return this.#transcript.reload(new Set());
  }

  /** Later reads are of this branch. @param {number | null} seq @param {Junction[]} steps */
  setBranch(seq, steps) {
    this.#history.asOfSeq = seq;
    this.#history.steps = seq === null ? [] : steps;
    if (seq === null) this.#branchNotice.remove();
    else if (!this.#branchNotice.isConnected) this.element.append(this.#branchNotice);
  }

  /** @param {string} messageId */
  async #showAround(messageId) {
    const page = await this.#history.find(messageId, PAGE / 2);
    if (page) await this.#transcript.show(page);
    return Boolean(page);
  }
}
