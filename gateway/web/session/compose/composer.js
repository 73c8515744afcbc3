// The box that prompts are typed in. Text leaves it only once the gateway has stored it.

import { isEnter } from "../../controls.js";
import { h } from "../../dom.js";
import { icon } from "../../icons.js";
import { toast } from "../../toasts.js";
import { onUnsentChange, readUnsent, writeUnsent } from "../../unsent.js";
import { Tray } from "./tray.js";

/** @import { PageClient } from "../../client.js" */
/** @import { Block } from "../history.js" */

// A phone's keyboard has no Shift+Enter, so there Enter makes a new line.
const touchScreen = matchMedia("(pointer: coarse)");

/** @type {Map<string, Composer>} By session. One outlasts its view while it is sending or uploading. */
const composers = new Map();

/** @typedef {{send: (content: Block[]) => Promise<boolean>, stop: () => void}} Handlers */

export class Composer {
  #input = h("textarea", { rows: "1", "aria-label": "Message", dir: "auto" });
  #send = h(
    "button",
    { type: "submit", class: "composer-button", "aria-label": "Send", title: "Send" },
    icon("arrow-up"),
  );
  #stop = h(
    "button",
    { type: "button", class: "composer-button stop", "aria-label": "Stop", title: "Stop" },
    icon("stop"),
  );
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #attach = h(
    "button",
    { type: "button", class: "icon-button", "aria-label": "Attach files", title: "Attach files" },
    icon("attach"),
  );
  // Stop appears beside Send and not in its place, where the second click of a double click would hit it.
  element = h("form", { class: "composer" }, this.#picker, this.#attach, this.#input, this.#stop, this.#send);
  #queuedNote = h("p", { class: "aside", role: "status", hidden: true }, "This will be sent as soon as it is ready.");
  #life = new AbortController();
  #tray;
  /** @type {"loading" | "idle" | "running" | "damaged"} */
  #state = "loading";
  #sending = false;
  #sendOnceReady = false;
  #sessionId;
  /** @type {Handlers | null} */
  #handlers = null;

  /** @param {PageClient} client @param {string} sessionId @param {Handlers} handlers */
  static of(client, sessionId, handlers) {
    const composer = composers.get(sessionId) ?? new Composer(client, sessionId);
    composers.set(sessionId, composer);
    composer.#handlers = handlers;
    composer.show("loading");
    return composer;
  }

  /** @param {PageClient} client @param {string} sessionId */
  constructor(client, sessionId) {
    this.#sessionId = sessionId;
    this.#tray = new Tray(client, (lostOne) => {
      if (lostOne) this.#sendOnceReady = false; // A prompt that was waiting for a file must not go without it.
      this.#changed();
    });
    this.element.prepend(this.#queuedNote, this.#tray.element);
    const { signal } = this.#life;
    addEventListener("beforeunload", (event) => this.#tray.uploading && event.preventDefault(), { signal });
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
    this.#load();
    onUnsentChange((changed) => changed === sessionId && this.#load(), signal);
    this.#input.addEventListener("input", () => {
      this.#sendOnceReady = false; // Otherwise half of a sentence would be sent.
      this.#changed();
    });
    this.#input.addEventListener("keydown", (event) => {
      if (!isEnter(event) || event.shiftKey || (touchScreen.matches && !event.ctrlKey && !event.metaKey)) return;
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
    if (this.#sendOnceReady)
      toast("You left before your message could be sent. It is kept as a draft.", { error: true });
    this.#handlers = null;
    this.#sendOnceReady = false;
    this.element.remove();
    if (this.#sending || this.#tray.uploading) return;
    this.#life.abort();
    composers.delete(this.#sessionId);
  }

  focus() {
    this.#input.focus();
  }

  /** @param {"loading" | "idle" | "running" | "damaged"} state */
  show(state) {
    this.#state = state;
    this.#stop.hidden = state !== "running";
    this.#send.disabled = state !== "idle" || this.#sending || this.#tray.uploading || !this.#content().length;
    this.#input.placeholder = state === "damaged" ? "This session cannot be continued yet" : "Write a message";
    this.#queuedNote.hidden = !this.#sendOnceReady;
    if (this.#sendOnceReady && !this.#mustWait) this.#submit();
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
    const blocks = this.#tray.files.map((file) => file.block);
    return text.trim() ? [...blocks, { type: "text", text }] : blocks;
  }

  get #mustWait() {
    return this.#state === "loading" || (this.#state === "idle" && this.#tray.uploading);
  }

  async #submit() {
    const text = this.#input.value;
    const content = this.#content();
    this.#sendOnceReady = this.#mustWait && (content.length > 0 || this.#tray.uploading);
    if (this.#mustWait || this.#state !== "idle" || this.#sending || !content.length) return this.show(this.#state);
    this.#sending = true;
    this.show(this.#state);
    const stored = await this.#handlers?.send(content);
    this.#sending = false;
    if (stored) this.#tray.files = this.#tray.files.filter((file) => !content.includes(file.block));
    // Only the sent text is removed, so that anything typed while it was being sent stays.
    if (stored && this.#input.value.startsWith(text)) this.#input.value = this.#input.value.slice(text.length);
    this.#changed();
  }

  #changed() {
    writeUnsent(this.#sessionId, { text: this.#input.value, files: this.#tray.files });
  }

  /** Every tab shows the same unsent text, so that none overwrites what was typed in another. */
  #load() {
    const { text = "", files = [] } = readUnsent(this.#sessionId);
    if (text !== this.#input.value) this.#input.value = text;
    this.#tray.files = files;
    this.fit();
    this.show(this.#state);
  }
}
