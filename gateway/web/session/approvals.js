// The requests for permission that the open turn is waiting on. Each goes once anyone has answered it.

import { h } from "../dom.js";
import { button, notice } from "./notices.js";

/** @import { Event } from "/client/types.js" */
/** @typedef {Omit<import("/client/types.js").Approval, "callId"> & {callId?: string | null}} Request */

export class Approvals {
  element = h("div", { class: "approvals" });
  /** @type {Map<string, {callId: Request["callId"], node: HTMLElement}>} */
  #waiting = new Map();
  #answer;

  /** @param {(approvalId: string, optionId: string) => Promise<void>} answer */
  constructor(answer) {
    this.#answer = answer;
    // The second click of a double click would land on the next request, which has moved up by then.
    this.element.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
  }

  get empty() {
    return this.#waiting.size === 0;
  }

  /** The tool calls that may not run yet. */
  get callIds() {
    return new Set([...this.#waiting.values()].map((one) => one.callId));
  }

  /** @param {Request[]} requests */
  reset(requests) {
    this.#waiting.clear();
    this.element.replaceChildren();
    for (const request of requests) this.#add(request);
  }

  /** @param {Event} event */
  note(event) {
    if (event.type === "approval/request") this.#add(event.data);
    if (event.type === "approval/answer") this.#remove(event.data.approvalId);
    if (event.type === "turn/end") this.reset([]);
  }

  /** No button takes the focus, so that a key meant for the composer allows nothing. @param {Request} request */
  #add({ id, callId, title, options }) {
    const buttons = options.map((option) => button(option.name, () => this.#answer(id, option.id)));
    const node = notice("status", "The agent asks for permission", title, ...buttons);
    this.#waiting.set(id, { callId, node });
    this.element.append(node);
  }

  /** @param {string} id */
  #remove(id) {
    this.#waiting.get(id)?.node.remove();
    this.#waiting.delete(id);
  }
}
