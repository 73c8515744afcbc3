// Turns text into elements through the gateway's renderer, the only source of markup on this page.

import { h, report } from "../dom.js";
import { icon } from "../icons.js";

/** @import { Client } from "/client/index.js" */

const BATCH = 50;
const COPIED_MS = 1500;

/** @param {string} label @param {() => string} text */
export function copyButton(label, text) {
  const button = h("button", { type: "button", class: "icon-button", "aria-label": label, title: label }, icon("copy"));
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      return report(new Error("The browser did not allow copying. Select the text and copy it yourself."));
    }
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), COPIED_MS);
  });
  return button;
}

export class Markdown {
  /** @type {{text: string, done: (html: string | undefined) => void}[]} */
  #waiting = [];

  /** @param {Client} client */
  constructor(client) {
    this.client = client;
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
    for (const link of prose.querySelectorAll("a"))
      Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    for (const pre of prose.querySelectorAll("pre")) {
      const copy = copyButton("Copy code", () => pre.textContent ?? "");
      const frame = h("div", { class: "code" }, h("div", { class: "code-bar" }, pre.dataset.language || "text", copy));
      pre.replaceWith(frame);
      frame.append(pre);
    }
    return prose;
  }

  #flush() {
    while (this.#waiting.length) {
      const batch = this.#waiting.splice(0, BATCH);
      this.client.call("markdown.render", { texts: batch.map((one) => one.text) }).then(
        ({ html }) => batch.forEach((one, at) => one.done(html[at])),
        () => batch.forEach((one) => one.done(undefined)),
      );
    }
  }
}
