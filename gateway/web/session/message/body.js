// The content of one message, which is redrawn in place as the message grows or is edited.

import { arrange, h } from "../../dom.js";
import { partFor } from "./parts.js";
import { isBlank } from "./tool-output.js";

/** @import { Message } from "../history.js" */
/** @import { Part, Renderers } from "./parts.js" */

export class Body {
  element = h("div", { class: "message-body" });
  /** @type {Part[]} */
  parts = [];
  #renderers;

  /** @param {Renderers} renderers */
  constructor(renderers) {
    this.#renderers = renderers;
  }

  /** Renders a version of the message, and resolves to the function that shows it. @param {Message} message */
  async prepare(message) {
    const blocks = message.content.filter((block) => block.type === "tool-result" || !isBlank(block));
    const spare = Map.groupBy(this.parts, (part) => part.block.type);
    /** @type {Promise<() => void>[]} */
    const rendering = [];
    const parts = blocks.map((block) => {
      const old = spare.get(block.type)?.shift();
      if (old && JSON.stringify(old.block) === JSON.stringify(block)) return old;
      const part = old?.prepare && message.role === "assistant" ? old : partFor(block, message, this.#renderers);
      part.block = block;
      if (part.prepare && "text" in block) rendering.push(part.prepare(block.text));
      return part;
    });
    const changes = await Promise.all(rendering);
    return () => {
      for (const show of changes) show();
      this.parts = parts;
      const elements = parts.map((part) => part.element);
      arrange(this.element, elements.length ? elements : [h("p", { class: "aside" }, "Empty message")]);
    };
  }
}
