// The line below the last message, which says what the session is waiting for or how its last turn ended.

import { button } from "../../controls.js";
import { h } from "../../dom.js";
import { isPrompt } from "../history.js";
import { notice } from "../notices.js";
import { describeEnd } from "./marks.js";

/** @import { Item } from "../history.js" */
/** @import { Turn } from "../turn.js" */

const QUIET_SECONDS = 5;
const LONG_SILENCE_SECONDS = 30;

const setup = () =>
  h(
    "span",
    null,
    "Start the gateway with ",
    h("code", null, "sessiongate serve --model-url URL --model NAME"),
    " or ",
    h("code", null, "--agent 'opencode=opencode acp'"),
    ", or attach your own agent, which answers through ",
    h("code", null, "session.append"),
    ".",
  );

/** @param {string | null} answerer */
const welcome = (answerer) =>
  h(
    "div",
    { class: "session-welcome" },
    h("h2", null, "Start a conversation"),
    answerer ? h("p", null, `${answerer} will answer.`) : [h("p", null, "No model is set."), setup()],
  );

/** @param {number} seconds */
const duration = (seconds) => (seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`);

export class Status {
  element = h("div", { class: "turn-status" });
  #silence = h("span", { role: "timer" });
  #drawn = "";
  #toolRuns = false;
  #turn;
  #retry;

  /** @param {Turn} turn @param {() => unknown} retry Has the last prompt answered. @param {AbortSignal} closed */
  constructor(turn, retry, closed) {
    this.#turn = turn;
    this.#retry = retry;
    const timer = setInterval(() => this.#tick(), 1000);
    closed.addEventListener("abort", () => clearInterval(timer));
  }

  /**
   * @param {import("./rows.js").Stretch} stretch The end of the history.
   * @param {string | null} answerer
   * @param {boolean} toolRuns
   */
  show({ items, older }, answerer, toolRuns) {
    const { running, unattended, modelRetry, approvals, oldReply } = this.#turn;
    const last = items.at(-1);
    const end = last?.marks?.findLast((mark) => mark.type === "turn-end");
    const speaker = items.findLast(({ message }) => isPrompt(message) || message.role === "assistant")?.message;
    const unanswered = Boolean(speaker && isPrompt(speaker));
    const canRetry = Boolean(answerer) && (older || items.some((item) => isPrompt(item.message)));
    const retry = (label = "Try again") => (canRetry ? [button(label, this.#retry)] : []);
    this.#toolRuns = toolRuns;
    this.#tick();

    // Redrawing on every chunk would restart animations and repeat announcements.
    const state = [
      running,
      unattended,
      modelRetry,
      !approvals.size,
      !oldReply.size,
      !last,
      end,
      unanswered,
      canRetry,
      answerer,
    ];
    if (this.#drawn === (this.#drawn = JSON.stringify(state))) return;
    const draw = () => {
      if (approvals.size) return "";
      if (modelRetry) {
        const wait = modelRetry.delayMs ? ` after ${Math.ceil(modelRetry.delayMs / 1000)} s` : "";
        return notice("status", `Asking the model again${wait}`, modelRetry.error);
      }
      if (unattended && !answerer)
        return notice("status", "No model is set. Your message is saved, and waits for an agent.", setup());
      if (unattended)
        return notice("status", "Your message is saved, but nobody is answering it", "", ...retry(`Ask ${answerer}`));
      if (running) return this.#working(oldReply.size > 0);
      if (end) return notice(end.status === "failed" ? "alert" : "status", ...describeEnd(end), ...retry());
      if (unanswered && canRetry) return notice("status", "This prompt has no reply", "", ...retry());
      return last ? "" : welcome(answerer);
    };
    this.element.replaceChildren(draw());
  }

  /** @param {boolean} replaces */
  #working(replaces) {
    const text = replaces ? "The reply above stays until there is a new one." : "A reply is on its way";
    const said = h("span", { class: replaces ? null : "visually-hidden", role: "status" }, text);
    return h("div", { class: "working" }, said, this.#silence);
  }

  #tick() {
    const seconds = Math.floor((Date.now() - this.#turn.activeAt) / 1000);
    const silence = this.#toolRuns ? "A tool has been running for" : "Nothing has arrived for";
    const advice = seconds < LONG_SILENCE_SECONDS ? "" : " You can keep waiting, or stop and try again.";
    const text = this.#turn.running && seconds >= QUIET_SECONDS ? `${silence} ${duration(seconds)}.${advice}` : "";
    if (text !== this.#silence.textContent) this.#silence.textContent = text;
  }
}
