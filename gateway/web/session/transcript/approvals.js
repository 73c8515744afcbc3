// The requests for permission that the open turn is waiting on. Each goes once anyone has answered it.

import { button } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { Kept } from "../../redraw.js";
import { notice } from "../notices.js";

/** @import { Request } from "../turn.js" */

export class Approvals {
  element = h("div", { class: "approvals" });
  /** @type {Kept<HTMLElement>} */
  #nodes = new Kept();
  #answer;

  /** @param {(approvalId: string, optionId: string) => Promise<unknown>} answer */
  constructor(answer) {
    this.#answer = answer;
    // The second click of a double click would land on the next request, which has moved up by then.
    this.element.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
  }

  /** @param {Iterable<Request>} requests */
  show(requests) {
    const nodes = [...requests].map((request) => this.#nodes.get(JSON.stringify(request), () => this.#draw(request)));
    arrange(this.element, nodes);
    this.#nodes.sweep();
  }

  /** No button takes the focus, so that a key meant for the composer allows nothing. @param {Request} request */
  #draw(request) {
    const buttons = request.options.map((option) => button(option.name, () => this.#answer(request.id, option.id)));
    return notice("status", "The agent asks for permission", request.title, ...buttons);
  }
}
