// Turns text into elements through the gateway's renderer, the only source of markup on this page.

import { iconButton } from "../../controls.js";
import { h } from "../../dom.js";
import { icon } from "../../icons.js";
import { morph } from "./morph.js";

/** @import { Client } from "/client/index.js" */

const BATCH = 50;
const COPIED_MS = 1500;

/** @param {string} text */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    throw new Error("The browser did not allow copying. Select the text and copy it yourself.");
  }
}

/** @param {string} label @param {(button: HTMLElement) => string} text */
export function copyButton(label, text) {
  return iconButton("copy", label, async (button) => {
    await copyText(text(button));
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), COPIED_MS);
  });
}

export class Markdown {
  /** @type {{text: string, done: (html: string | undefined) => void}[]} */
  #waiting = [];
  #client;

  /** @param {Client} client */
  constructor(client) {
    this.#client = client;
  }

  /** Texts asked for together share one call. What cannot be rendered is shown as it is. @param {string} text */
  async render(text) {
    /** @type {string | undefined} */
    const html = await new Promise((done) => {
      if (this.#waiting.push({ text, done }) === 1) queueMicrotask(() => this.#flush());
    });
    if (html === undefined) return h("div", { class: "prose plain" }, text);
    const prose = h("div", { class: "prose" });
    prose.innerHTML = html;
    for (const pre of prose.querySelectorAll("pre")) {
      // The code is looked up at the click, because a redraw may have put this button beside another `pre`.
      const copy = copyButton(
        "Copy code",
        (button) => button.closest(".code")?.querySelector("pre")?.textContent ?? "",
      );
      const frame = h("div", { class: "code" }, h("div", { class: "code-bar" }, pre.dataset.language || "text", copy));
      pre.replaceWith(frame);
      frame.append(pre);
    }
    // These can scroll sideways, which a keyboard can do only if they take the focus.
    for (const wide of prose.querySelectorAll('pre, table, math[display="block"]')) wide.setAttribute("tabindex", "0");
    return prose;
  }

  #flush() {
    while (this.#waiting.length) {
      const batch = this.#waiting.splice(0, BATCH);
      this.#client.call("markdown.render", { texts: batch.map((one) => one.text) }).then(
        ({ html }) => batch.forEach((one, at) => one.done(html[at])),
        () => batch.forEach((one) => one.done(undefined)),
      );
    }
  }
}

/** One element that shows a text in Markdown, and is patched when the text changes. */
export class Prose {
  element = h("div", { class: "prose" });
  #text = "";
  #markdown;

  /** @param {Markdown} markdown */
  constructor(markdown) {
    this.#markdown = markdown;
  }

  /** Renders the text, and resolves to the function that shows it. @param {string} text */
  async prepare(text) {
    this.#text = text;
    const fresh = await this.#markdown.render(text);
    return () => void (text === this.#text && morph(this.element, fresh));
  }
}
