// The line below the last message, which says what the session is waiting for or how its last turn ended.

import { button } from "../../controls.js";
import { h } from "../../dom.js";
import { isPrompt } from "../history.js";
import { notice } from "../notices.js";
import { describeEnd } from "./marks.js";

/** @import { Stretch } from "./rows.js" */
/** @import { Turn } from "../turn.js" */

const QUIET_SECONDS = 5;
const LONG_SILENCE_SECONDS = 30;
const NOBODY_ANSWERS = "Your message is saved, but nobody is answering it";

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

const noModel = () => notice("status", "No model is set. Your message is saved, and waits for an agent.", setup());

/** @param {{delayMs: number, error: string}} retry */
const askingAgain = ({ delayMs, error }) =>
  notice("status", `Asking the model again${delayMs ? ` after ${Math.ceil(delayMs / 1000)} s` : ""}`, error);

/** @param {boolean} isRetry */
function working(isRetry) {
  const text = isRetry ? "The old reply stays until the new one is complete." : "A reply is on its way";
  return h("div", { class: "working" }, h("span", { class: isRetry ? null : "visually-hidden", role: "status" }, text));
}

/** @param {number} seconds */
const duration = (seconds) => (seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`);

export class Status {
  element = h("div", { class: "turn-status" });
  #silence = h("span", { role: "timer" });
  #said = "";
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
   * @param {Stretch} stretch The end of the history.
   * @param {string | null} answerer
   * @param {boolean} toolRuns
   */
  show(stretch, answerer, toolRuns) {
    this.#toolRuns = toolRuns;
    this.#tick();
    const node = this.#draw(stretch, answerer);
    // Replacing it on every chunk would restart animations and repeat announcements.
    const said = node?.textContent ?? "";
    if (said !== this.#said) this.element.replaceChildren(node ?? "");
    this.#said = said;
    this.element.querySelector(".working")?.append(this.#silence);
  }

  /** @param {Stretch} stretch @param {string | null} answerer */
  #draw({ items, older }, answerer) {
    const { running, unattended, modelRetry, approvals, oldReply } = this.#turn;
    const canRetry = answerer && (older || items.some((item) => isPrompt(item.message)));
    const retry = (label = "Try again") => (canRetry ? [button(label, this.#retry)] : []);
    if (approvals.size) return null;
    if (modelRetry) return askingAgain(modelRetry);
    if (unattended && !answerer) return noModel();
    if (unattended) return notice("status", NOBODY_ANSWERS, "", ...retry(`Ask ${answerer}`));
    if (running) return working(oldReply.size > 0);
    if (!items.length) return welcome(answerer);

    const end = items.at(-1)?.marks?.findLast((mark) => mark.type === "turn-end");
    if (end) return notice(end.status === "failed" ? "alert" : "status", ...describeEnd(end), ...retry());
    const last = items.findLast(({ message }) => isPrompt(message) || message.role === "assistant");
    return canRetry && last && isPrompt(last.message)
      ? notice("status", "This prompt has no reply", "", ...retry())
      : null;
  }

  #tick() {
    const seconds = Math.floor((Date.now() - this.#turn.activeAt) / 1000);
    const silence = this.#toolRuns ? "A tool has been running for" : "Nothing has arrived for";
    const advice = seconds < LONG_SILENCE_SECONDS ? "" : " You can keep waiting, or stop and try again.";
    const text = this.#turn.running && seconds >= QUIET_SECONDS ? `${silence} ${duration(seconds)}.${advice}` : "";
    if (text !== this.#silence.textContent) this.#silence.textContent = text;
  }
}
