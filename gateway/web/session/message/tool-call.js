// One tool call, with its result.

import { h } from "../../dom.js";
import { href } from "../../route.js";
import { diffCounts } from "./diff.js";
import { excerpt, expandExcerpts, Fold, HINT_LENGTH } from "./folds.js";
import { readArguments } from "./tool-arguments.js";
import { diffBox, isBlank, outputNodes, reportedChange } from "./tool-output.js";

/** @import { Block } from "../history.js" */
/** @import { Attachments } from "./attachments.js" */
/** @import { Result } from "./tool-output.js" */
/** @typedef {"Running" | "Needs permission" | "Refused" | ""} Wait */

const LINES = 12;

export class ToolCall {
  element = h("div", { class: "call" });
  /** @type {Result[]} */
  #results = [];
  #badge = h("span", { class: "badge call-state", hidden: true });
  #output = h("div", { class: "call-output" });
  #arguments;
  #attachments;
  #fold;

  /** @param {Extract<Block, {type: "tool-call"}>} block @param {Attachments} attachments */
  constructor(block, attachments) {
    this.block = block;
    this.#attachments = attachments;
    const { command, path, patches, rest } = (this.#arguments = readArguments(block.arguments));
    const hint = command === undefined ? (path ?? rest[0]?.[1] ?? "") : `$ ${command}`;
    this.#fold = new Fold(block.name, hint, (body) => {
      body.append(...this.#input(), this.#output);
      this.#drawOutput();
    });
    if (patches.length) this.#fold.summary.append(h("span", { class: "call-counts" }, diffCounts(patches)));
    this.#fold.summary.append(this.#badge);
    this.element.append(this.#fold.element);
    this.element.classList.toggle("of-file", path !== undefined);
    const session = block.meta?.subagentSessionId;
    if (typeof session === "string")
      this.element.append(h("a", { class: "badge", href: href({ session }) }, "Open subagent"));
    if (patches.length) this.open();
  }

  open() {
    return this.#fold.open();
  }

  /** @param {Result[]} results @param {Wait} wait What it waits for, if it has no result. */
  show(results, wait) {
    const state = results.some((result) => result.isError) ? "Failed" : results.length ? "" : wait;
    if (state !== this.#badge.textContent) {
      Object.assign(this.#badge, { textContent: state, hidden: !state });
      this.#fold.element.classList.toggle("failed", state === "Failed");
      // Nobody should allow what they were not shown.
      if (state === "Needs permission") {
        this.open();
        expandExcerpts(this.element);
      }
    }
    if (results.length === this.#results.length && results.every((result, at) => result === this.#results[at])) return;
    this.#results = results;
    if (this.#fold.isFilled) this.#drawOutput();
    else if (results.some((result) => result.content.some(reportedChange))) this.open();
  }

  #input() {
    const { command, path, patches, rest } = this.#arguments;
    const text = (/** @type {string} */ kind, /** @type {string} */ value) =>
      excerpt(h("pre", { class: `verbatim ${kind}` }), value, LINES);
    const named = path && path.length > HINT_LENGTH ? [["path", path], ...rest] : rest;
    const fields = named.flatMap(([name, value]) => [h("dt", null, name), h("dd", null, text("", value))]);
    const nodes = [
      ...(command === undefined ? [] : [text("command", command)]),
      ...(fields.length ? [h("dl", { class: "call-arguments" }, fields)] : []),
      ...patches.filter(Boolean).map(diffBox),
    ];
    return nodes.length || path ? nodes : [h("p", { class: "aside" }, "No arguments")];
  }

  #drawOutput() {
    const blocks = this.#results.flatMap((result) => result.content).filter((block) => !isBlank(block));
    const { path, patches } = this.#arguments;
    // An agent reports the change that it made, which the arguments may have shown already.
    const isRepeat = (/** @type {Block} */ block) => {
      const changed = reportedChange(block)?.path;
      return (
        changed && patches.some((patch) => (path && changed.endsWith(path)) || patch.includes(`File: ${changed}\n`))
      );
    };
    const shown = blocks.filter((block) => !isRepeat(block));
    this.#output.replaceChildren(...shown.flatMap((block) => outputNodes(block, this.#attachments)));
    if (this.#results.length && !blocks.length) this.#output.append(h("p", { class: "aside" }, "No output"));
  }
}
