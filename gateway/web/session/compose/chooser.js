// The choice of who answers a session: the gateway's model, or one of its agents.

import { h } from "../../dom.js";

/** @typedef {{model: string | null, agents: string[]}} Answerers */

const MODEL = ""; // No agent has an empty name.

export class Chooser {
  #select = h("select");
  element = h("label", { class: "chooser" }, h("span", null, "Answered by"), this.#select);
  /** The agent that the session has chosen. @type {string | null} */
  #stored = null;

  /** @param {Answerers} answerers @param {() => void} onChange */
  constructor({ model, agents }, onChange) {
    if (model) this.#select.add(new Option(model, MODEL));
    for (const agent of agents) this.#select.add(new Option(agent, agent));
    this.element.hidden = this.#select.length < 2;
    this.#select.addEventListener("change", onChange);
  }

  /** Null if the gateway has neither a model nor an agent. */
  get name() {
    return this.#select.selectedOptions[0]?.text ?? null;
  }

  /** What a prompt or a retry has to add, so that it is answered by the one that is shown. */
  get params() {
    // The first choice is the gateway's default, and a session that uses it need not be tied to its name.
    const agent = this.#select.selectedIndex > 0 ? this.#select.value : null;
    return agent === this.#stored || this.#select.value === this.#stored ? {} : { agent };
  }

  /** An agent that is no longer offered gives way to the first choice. @param {string | null} agent */
  show(agent) {
    if (agent === this.#stored) return; // The reader may have made a choice that is not sent yet.
    this.#stored = agent;
    this.#select.value = agent ?? MODEL;
    if (this.#select.selectedIndex < 0) this.#select.selectedIndex = 0;
  }
}
