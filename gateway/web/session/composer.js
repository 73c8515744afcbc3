// The box that prompts are typed in. Text leaves it only once the gateway has stored it.

import { h } from "../dom.js";
import { icon } from "../icons.js";

// Safari ends an IME composition before the key press that confirms it, so only this key code identifies that press.
const IME_KEY_CODE = 229;

/** @type {Map<string, Composer>} One for each session visited, so that a send in flight outlasts a switch. */
const composers = new Map();

/** @param {KeyboardEvent} event */
export const isSubmit = (event) =>
  event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== IME_KEY_CODE;

/** @typedef {{send: (text: string) => Promise<boolean>, stop: () => void}} Handlers */

export class Composer {
  #input = h("textarea", { rows: "1", "aria-label": "Message" });
  #send = h(
    "button",
    { type: "submit", class: "composer-button", "aria-label": "Send", title: "Send (Enter)" },
    icon("send"),
  );
  #stop = h("button", { type: "button", class: "composer-button", "aria-label": "Stop", title: "Stop" }, icon("stop"));
  element = h("form", { class: "composer" }, this.#input, this.#send, this.#stop);
  /** @type {"loading" | "idle" | "running" | "damaged"} */
  #state = "loading";
  #sending = false;
  #sendOnceOpen = false;
  #key;
  /** @type {Handlers | null} */
  #handlers = null;

  /** @param {string} sessionId @param {Handlers} handlers */
  static of(sessionId, handlers) {
    const composer = composers.get(sessionId) ?? new Composer(sessionId);
    composers.set(sessionId, composer);
    composer.#handlers = handlers;
    composer.show("loading");
    return composer;
  }

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#key = `sessiongate.unsent.${sessionId}`;
    this.#input.value = sessionStorage.getItem(this.#key) ?? "";
    this.#input.addEventListener("input", () => this.#changed());
    this.#input.addEventListener("keydown", (event) => {
      if (!isSubmit(event)) return;
      event.preventDefault();
      this.#submit();
    });
    this.element.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
      this.focus();
    });
    this.#stop.addEventListener("click", () => {
      this.#handlers?.stop();
      this.focus();
    });
  }

  /** Drops the references to the view, which would otherwise stay in memory with all its messages. */
  release() {
    this.#handlers = null;
    this.#sendOnceOpen = false;
    this.element.remove();
  }

  focus() {
    this.#input.focus();
  }

  /** @param {"loading" | "idle" | "running" | "damaged"} state */
  show(state) {
    this.#state = state;
    this.#send.hidden = state === "running";
    this.#stop.hidden = state !== "running";
    this.#send.disabled = state !== "idle" || this.#sending || !this.#input.value.trim();
    this.#input.placeholder = state === "damaged" ? "This session cannot be continued yet" : "Write a message";
    if (state !== "loading" && this.#sendOnceOpen) this.#submit();
  }

  /** Sets the height to that of the text. */
  fit() {
    this.#input.style.height = "auto";
    if (this.#input.value) this.#input.style.height = `${this.#input.scrollHeight}px`;
  }

  async #submit() {
    this.#sendOnceOpen = this.#state === "loading";
    const text = this.#input.value;
    if (this.#state !== "idle" || this.#sending || !text.trim()) return;
    this.#sending = true;
    this.show(this.#state);
    const stored = await this.#handlers?.send(text);
    this.#sending = false;
    // Only the sent text is removed, so that anything typed while it was being sent stays.
    if (stored && this.#input.value.startsWith(text)) this.#input.value = this.#input.value.slice(text.length);
    this.#changed();
  }

  #changed() {
    this.fit();
    this.show(this.#state);
    try {
      sessionStorage.removeItem(this.#key);
      if (this.#input.value) sessionStorage.setItem(this.#key, this.#input.value);
    } catch {
      // If the browser's storage is full, the text stays in the box and is lost only on a reload.
    }
  }
}
