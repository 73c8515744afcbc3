// The box that prompts are typed in. Text leaves it only once the gateway has stored it.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { Tray } from "./tray.js";

/** @import { Client } from "/client/index.js" */
/** @import { Block } from "./history.js" */

// Safari ends an IME composition before the key press that confirms it, so only this key code identifies that press.
const IME_KEY_CODE = 229;

/** @type {Map<string, Composer>} One for each session visited, so that a send in flight outlasts a switch. */
const composers = new Map();

/** @param {KeyboardEvent} event */
export const isSubmit = (event) =>
  event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== IME_KEY_CODE;

/** @typedef {{send: (content: Block[]) => Promise<boolean>, stop: () => void}} Handlers */

export class Composer {
  #input = h("textarea", { rows: "1", "aria-label": "Message" });
  #send = h(
    "button",
    { type: "submit", class: "composer-button", "aria-label": "Send", title: "Send (Enter)" },
    icon("send"),
  );
  #stop = h("button", { type: "button", class: "composer-button", "aria-label": "Stop", title: "Stop" }, icon("stop"));
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #attach = h(
    "button",
    { type: "button", class: "icon-button", "aria-label": "Attach files", title: "Attach files" },
    icon("attach"),
  );
  element = h("form", { class: "composer" }, this.#picker, this.#attach, this.#input, this.#send, this.#stop);
  #tray;
  /** @type {"loading" | "idle" | "running" | "damaged"} */
  #state = "loading";
  #sending = false;
  #sendOnceReady = false;
  #key;
  /** @type {Handlers | null} */
  #handlers = null;

  /** @param {Client} client @param {string} sessionId @param {Handlers} handlers */
  static of(client, sessionId, handlers) {
    const composer = composers.get(sessionId) ?? new Composer(client, sessionId);
    composers.set(sessionId, composer);
    composer.#handlers = handlers;
    composer.show("loading");
    return composer;
  }

  /** @param {Client} client @param {string} sessionId */
  constructor(client, sessionId) {
    this.#tray = new Tray(client, (lostOne) => {
      if (lostOne) this.#sendOnceReady = false; // A prompt that was waiting for a file must not go without it.
      this.show(this.#state);
    });
    this.element.prepend(this.#tray.element);
    this.#attach.addEventListener("click", () => this.#picker.click());
    this.#picker.addEventListener("change", () => {
      this.#add(this.#picker.files);
      this.#picker.value = "";
    });
    this.#input.addEventListener("paste", (event) => {
      // A word processor copies a picture of the text along with it, and then it is the text that is wanted.
      const data = event.clipboardData;
      if (!data?.files.length || (data.types.includes("text/html") && data.getData("text/plain"))) return;
      event.preventDefault();
      this.#add(data.files);
    });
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

  /** @param {HTMLElement} area */
  takeDropsOn(area) {
    area.addEventListener("dragover", (event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    });
    area.addEventListener("drop", (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#add(event.dataTransfer.files);
    });
  }

  /** Drops the references to the view, which would otherwise stay in memory with all its messages. */
  release() {
    this.#handlers = null;
    this.#sendOnceReady = false;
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
    this.#send.disabled = state !== "idle" || this.#sending || this.#tray.uploading || !this.#content().length;
    this.#input.placeholder = state === "damaged" ? "This session cannot be continued yet" : "Write a message";
    if (this.#sendOnceReady) this.#submit();
  }

  /** Sets the height to that of the text. */
  fit() {
    this.#input.style.height = "auto";
    if (this.#input.value) this.#input.style.height = `${this.#input.scrollHeight}px`;
  }

  /** @param {FileList | null} files */
  #add(files) {
    for (const file of files ?? []) this.#tray.add(file);
    this.focus();
  }

  /** @returns {Block[]} */
  #content() {
    const text = this.#input.value;
    return text.trim() ? [...this.#tray.blocks, { type: "text", text }] : this.#tray.blocks;
  }

  async #submit() {
    this.#sendOnceReady = this.#state === "loading" || (this.#state === "idle" && this.#tray.uploading);
    const text = this.#input.value;
    const content = this.#content();
    if (this.#sendOnceReady || this.#state !== "idle" || this.#sending || !content.length) return;
    this.#sending = true;
    this.show(this.#state);
    const stored = await this.#handlers?.send(content);
    this.#sending = false;
    if (stored) this.#tray.clear(content);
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
