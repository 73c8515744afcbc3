// Lays out a stretch of the history: its messages, each tool result with its call, and what happened between them.

import { arrange, h } from "../../dom.js";
import { Kept } from "../../redraw.js";
import { isPrompt } from "../history.js";
import { ToolCall } from "../message/tool-call.js";
import { MessageView } from "../message/view.js";
import { gapRow, markRow } from "./marks.js";

/** @import { Gap } from "/client/types.js" */
/** @import { Item } from "../history.js" */
/** @import { Part } from "../message/parts.js" */
/** @import { Result } from "../message/tool-output.js" */
/** @import { Turn } from "../turn.js" */
/**
 * @typedef {object} Stretch
 * @property {Item[]} items
 * @property {boolean} older Whether the history has messages before these.
 * @property {boolean} newer
 * @property {Gap} [gapAtEnd]
 */
/** @typedef {{item: Item, view: MessageView}} Row */

export class Rows {
  element = h("div", { class: "messages" });
  hasRunningCall = false;
  /** @type {Map<string, MessageView>} */
  #views = new Map();
  /** The elements between messages, by what they show. @type {Kept<HTMLElement>} */
  #dividers = new Kept();
  /** The call that shows each result. @type {Map<Part, ToolCall>} */
  #callOf = new Map();
  #renderers;
  #actions;
  #branches;

  /**
   * @param {import("../message/parts.js").Renderers} renderers
   * @param {import("./branches.js").Branches} branches
   * @param {import("../message/view.js").Actions} actions
   */
  constructor(renderers, branches, actions) {
    this.#renderers = renderers;
    this.#actions = actions;
    this.#branches = branches;
  }

  /** A redaction changes texts but no `seq`, so nothing that was drawn before it can be used again. */
  forget() {
    this.#views.clear();
  }

  /** @param {string} messageId */
  elementOf(messageId) {
    return this.#views.get(messageId)?.element;
  }

  /**
   * The parts that show a message. Those of its results are in other messages, with the calls.
   * @param {string} messageId
   */
  partsOf(messageId) {
    return (this.#views.get(messageId)?.parts ?? []).map((part) => this.#callOf.get(part) ?? part);
  }

  /**
   * The ids of a message, and of the messages that hold nothing but the results of its calls.
   * @param {string} messageId
   */
  withResults(messageId) {
    const calls = new Set(/** @type {unknown[]} */ (this.#views.get(messageId)?.parts));
    const answers = (/** @type {MessageView} */ { parts }) =>
      parts.length > 0 && parts.every((part) => calls.has(this.#callOf.get(part)));
    return [messageId, ...[...this.#views].filter(([, view]) => answers(view)).map(([id]) => id)];
  }

  /**
   * Renders messages, and resolves to the function that shows a stretch of them.
   * @param {Item[]} items
   * @param {Turn | null} turn The open turn, if it belongs below these messages.
   */
  async prepare(items, turn) {
    const drafts = turn?.drafts ?? [];
    const views = new Map(
      [...items, ...drafts].map(({ message: { id } }) => [id, this.#views.get(id) ?? this.#newView()]),
    );
    const rowOf = (/** @type {Item} */ item) => ({
      item,
      view: /** @type {MessageView} */ (views.get(item.message.id)),
    });
    const changes = await Promise.all([...items, ...drafts].map((item) => rowOf(item).view.prepare(item)));
    return (/** @type {Stretch} */ stretch) => {
      for (const show of changes) show();
      const [rows, draftRows] = [stretch.items.map(rowOf), stretch.newer ? [] : drafts.map(rowOf)];
      this.#views = new Map([...rows, ...draftRows].map(({ item, view }) => [item.message.id, view]));
      this.#pairResults(rows, stretch.newer ? null : turn);
      this.#markReplies(rows, stretch, turn);
      arrange(this.element, [
        ...this.#withDividers(rows, stretch, turn !== null),
        ...draftRows.map((row) => row.view.element),
      ]);
    };
  }

  #newView() {
    return new MessageView(this.#renderers, this.#actions);
  }

  /** @param {Row[]} rows @param {Turn | null} turn */
  #pairResults(rows, turn) {
    this.#callOf = new Map();
    this.hasRunningCall = false;
    /**
     * Some models use one id again and again, so a result goes to the latest message that has it.
     * @type {Map<string, ToolCall[]>}
     */
    const latest = new Map();
    for (const { view } of rows) {
      const calls = view.parts.filter((part) => part instanceof ToolCall);
      for (const [id, same] of Map.groupBy(calls, (call) => call.block.id)) latest.set(id, same);
      for (const part of view.parts) {
        if (part.block.type !== "tool-result") continue;
        const same = latest.get(part.block.callId) ?? [];
        const call = same.length > 1 ? same.shift() : same[0];
        if (call) this.#callOf.set(part, call);
        part.element.hidden = Boolean(call);
      }
    }
    const results = Map.groupBy(this.#callOf.keys(), (part) => this.#callOf.get(part));
    const lastPrompt = rows.findLastIndex((row) => isPrompt(row.item.message));
    for (const [at, { item, view }] of rows.entries()) {
      for (const call of view.parts.filter((part) => part instanceof ToolCall)) {
        const mayRun = turn && at > lastPrompt && latest.get(call.block.id)?.includes(call);
        const blocks = (results.get(call) ?? []).map((part) => /** @type {Result} */ (part.block));
        const wait = mayRun ? turn.waitOf(call.block.id) : "";
        call.show(blocks, wait);
        this.hasRunningCall ||= wait === "Running" && !blocks.length;
      }
      const isEmpty = item.message.content.length > 0 && view.parts.every((part) => part.element.hidden);
      view.element.hidden = isEmpty && (view.parts.length > 0 || !isPrompt(item.message));
    }
  }

  /** @param {Row[]} rows @param {Stretch} stretch @param {Turn | null} turn */
  #markReplies(rows, { older, newer }, turn) {
    const last = rows.findLast(({ item, view }) => !view.element.hidden && item.message.role !== "system");
    const mayRegenerate = !newer && !turn?.running && (older || rows.some((row) => isPrompt(row.item.message)));
    for (const { item, view } of rows) {
      view.offerRegenerate(mayRegenerate && view === last?.view && item.message.role === "assistant");
      view.element.classList.toggle("old-reply", Boolean(turn?.oldReply.has(item.message.id)));
    }
  }

  /** @param {Row[]} rows @param {Stretch} stretch @param {boolean} isPresent It is not another branch. */
  #withDividers(rows, { older, newer, gapAtEnd }, isPresent) {
    /** @type {HTMLElement[]} */
    const elements = [];
    /**
     * @template T
     * @param {string | null} messageId
     * @param {T | undefined} shown
     * @param {(shown: T) => HTMLElement} draw
     */
    const add = (messageId, shown, draw) => {
      if (shown) elements.push(this.#dividers.get(JSON.stringify([messageId, shown]), () => draw(shown)));
    };
    /** @param {string | null} afterId @param {Item | undefined} next */
    const addPager = (afterId, next) => add(afterId, this.#branches.at(afterId, next?.message), this.#branches.pager);

    if (!older) addPager(null, rows[0]?.item);
    for (const [at, { item, view }] of rows.entries()) {
      const { id, interrupted } = item.message;
      const next = rows[at + 1]?.item;
      add(id, item.gapBefore, gapRow);
      elements.push(view.element);
      for (const mark of item.marks ?? []) {
        const isInStatusLine = mark.type === "turn-end" && isPresent && !next && !newer;
        const isInBadge = mark.type === "turn-end" && mark.status === "cancelled" && interrupted;
        if (!isInStatusLine && !isInBadge) add(id, mark, (shown) => markRow(shown, this.#renderers.markdown));
      }
      if (next || !newer) addPager(id, next);
    }
    if (!newer) add(null, gapAtEnd, gapRow);
    this.#dividers.sweep();
    return elements;
  }
}
