// One message in the transcript: its body, its badges, and what can be done to it.

import { attempt, iconButton, menuButton } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { dateOf } from "../../labels.js";
import { isDraft, isPrompt, textOf } from "../history.js";
import { Body } from "./body.js";
import { copyButton, copyText } from "./markdown.js";

/** @import { MenuItem } from "../../controls.js" */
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

/** Marks a button that is shown only while the history can be changed. @param {HTMLElement} button */
function changing(button) {
  button.classList.add("changes");
  return button;
}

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
    this.#regenerate = Object.assign(changing(iconButton("retry", "Regenerate", actions.regenerate)), { hidden: true });
    this.#regenerate.classList.add("regenerate");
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
      // The steps of an agent's work stand close together, with their actions in a menu at the side.
      const isStep = !badges.length && (!speaks || message.content.some((block) => block.type === "tool-call"));
      const kinds = [typed ? "prompt" : message.role, isDraft(item) && "draft", isStep && "step"];
      this.element.className = ["message", ...kinds].filter(Boolean).join(" ");
      this.element.ariaLabel = typed ? "You" : SPEAKERS[message.role];
      this.element.ariaBusy = String(isDraft(item));
      if (isDraft(item)) return;
      this.element.dataset.id = message.id;
      arrange(this.#foot, isStep ? [this.#menu(item)] : [...badges, this.#buttons(item), byline(message)]);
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

  /** @param {Item} item @returns {MenuItem[]} */
  #changes(item) {
    /** @type {MenuItem} */
    const edit = { label: "Edit message", icon: "edit", run: () => this.#actions.edit(item) };
    /** @type {MenuItem} */
    const remove = { label: "Remove message", icon: "trash", run: () => this.#actions.remove(item.message.id) };
    return textOf(item.message) ? [edit, remove] : [remove];
  }

  /** @param {Item} item */
  #buttons(item) {
    const text = textOf(item.message);
    const changes = this.#changes(item).map(({ icon, label, run }) => changing(iconButton(icon, label, run)));
    return h(
      "div",
      { class: "message-actions" },
      text && copyButton("Copy message", () => text),
      this.#regenerate,
      changes,
    );
  }

  /** @param {Item} item */
  #menu(item) {
    const text = textOf(item.message);
    /** @type {MenuItem} */
    const copy = { label: "Copy message", icon: "copy", run: () => copyText(text) };
    /** @type {MenuItem} */
    const regenerate = { label: "Regenerate", icon: "retry", run: this.#actions.regenerate };
    const items = () => [
      ...(text ? [copy] : []),
      ...(this.#regenerate.hidden ? [] : [regenerate]),
      ...this.#changes(item),
    ];
    return h("div", { class: "message-actions" }, changing(menuButton("Message actions", items)));
  }
}
