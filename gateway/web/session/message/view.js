// One message in the transcript: its body, its badges, and what can be done to it.

import { attempt, iconButton } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { dateOf } from "../../shell/labels.js";
import { isDraft, isPrompt, textOf } from "../history.js";
import { Body } from "./body.js";
import { copyButton } from "./markdown.js";

/** @import { Item, Message } from "../history.js" */
/**
 * @typedef {object} Actions
 * @property {(item: Item) => unknown} edit
 * @property {(messageId: string) => unknown} remove
 * @property {() => unknown} regenerate
 * @property {(item: Item) => Promise<boolean>} hasVersions
 * @property {(item: Item) => unknown} showVersions
 */

const SPEAKERS = { user: "Context", assistant: "Assistant", tool: "Tool", system: "System" };

/** @param {string} text */
const badge = (text) => h("span", { class: "badge" }, text);

/** Who wrote a message and when, as far as that is known. @param {Message} message */
function byline({ source, meta, time }) {
  const author = [source?.agent, meta?.model, source?.model].find((name) => typeof name === "string");
  return h("span", { class: "byline clip" }, [author, time && dateOf(time)].filter(Boolean).join(" · "));
}

export class MessageView {
  element = h("article", { class: "message" });
  #foot = h("div", { class: "message-foot" });
  /** @type {Item | undefined} */
  #item;
  #body;
  #actions;
  #regenerate;

  /** @param {import("./parts.js").Renderers} renderers @param {Actions} actions */
  constructor(renderers, actions) {
    this.#body = new Body(renderers);
    this.#actions = actions;
    this.#regenerate = Object.assign(this.#change("retry", "Regenerate", actions.regenerate), { hidden: true });
    this.element.append(this.#body.element, this.#foot);
  }

  get parts() {
    return this.#body.parts;
  }

  /** @param {boolean} offered */
  offerRegenerate(offered) {
    this.#regenerate.hidden = !offered;
  }

  /** Renders a version of the message, and resolves to the function that shows it. @param {Item} item */
  async prepare(item) {
    if (item.seq === this.#item?.seq && !isDraft(item)) return () => {};
    const { message } = item;
    const [showBody, edited] = await Promise.all([this.#body.prepare(message), this.#actions.hasVersions(item)]);
    return () => {
      this.#item = item;
      showBody();
      const typed = isPrompt(message);
      const badges = this.#badges(item, edited);
      const speaks = typed || (message.role === "assistant" && Boolean(textOf(message).trim()));
      const kinds = [typed ? "prompt" : message.role, isDraft(item) && "draft", !speaks && !badges.length && "compact"];
      this.element.className = ["message", ...kinds].filter(Boolean).join(" ");
      this.element.ariaLabel = typed ? "You" : SPEAKERS[message.role];
      this.element.ariaBusy = String(isDraft(item));
      if (isDraft(item)) return;
      this.element.dataset.id = message.id;
      arrange(this.#foot, [...badges, this.#buttons(item), ...(speaks ? [byline(message)] : [])]);
    };
  }

  /** @param {Item} item @param {boolean} edited */
  #badges(item, edited) {
    const { interrupted, meta } = item.message;
    const onclick = attempt(() => this.#actions.showVersions(item));
    return [
      interrupted && badge("Interrupted"),
      meta?.finishReason === "length" && badge("Cut off at the length limit"),
      edited && h("button", { type: "button", class: "badge", title: "See its versions", onclick }, "Edited"),
    ].filter((one) => one instanceof HTMLElement);
  }

  /** @param {Item} item */
  #buttons(item) {
    const text = textOf(item.message);
    return h(
      "div",
      { class: "message-actions" },
      text ? copyButton("Copy message", () => text) : null,
      text ? this.#change("edit", "Edit message", () => this.#actions.edit(item)) : null,
      this.#regenerate,
      this.#change("trash", "Remove message", () => this.#actions.remove(item.message.id)),
    );
  }

  /** A button that is shown only while the history can be changed. @type {typeof iconButton} */
  #change(name, label, run) {
    const button = iconButton(name, label, run);
    button.classList.add("changes");
    return button;
  }
}
