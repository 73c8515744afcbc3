// The replies that are still streaming.

import { h } from "../dom.js";
import { foldFrame } from "./message.js";

/** @import { Markdown } from "./markdown.js" */
/** @typedef {{text: string, shown: number, slot: HTMLElement}} Part */

const PAUSE_MS = 80;
// Each redraw renders the whole text, so a long draft is redrawn less often.
const CHARACTERS_PER_MS = 200;

export class Drafts {
  element = h("div", { class: "drafts", "aria-busy": "true" });
  /** @type {Map<string, {node: HTMLElement, body: HTMLElement, parts: Map<string, Part>}>} */
  #drafts = new Map();
  #drawing = false;

  /** @param {Markdown} markdown @param {(change: () => void) => void} follow */
  constructor(markdown, follow) {
    this.markdown = markdown;
    this.follow = follow;
  }

  get empty() {
    return !this.#drafts.size;
  }

  /** @param {{messageId: string, kind: string, text: string}} chunk */
  add({ messageId, kind, text }) {
    let draft = this.#drafts.get(messageId);
    if (!draft) {
      const body = h("div", { class: "message-body" });
      const node = h("article", { class: "message assistant draft", "aria-label": "assistant" }, body);
      this.#drafts.set(messageId, (draft = { node, body, parts: new Map() }));
      this.element.append(node);
    }
    let part = draft.parts.get(kind);
    if (!part) {
      const slot = h("div", { class: kind === "text" ? "draft-text" : "fold-body" });
      const frame = kind === "text" ? slot : foldFrame("Reasoning");
      if (frame !== slot) frame.append(slot);
      draft.body.append(frame);
      draft.parts.set(kind, (part = { text: "", shown: 0, slot }));
    }
    part.text += text;
    this.#draw();
  }

  /** @param {Iterable<string>} [ids] All, if not given. */
  drop(ids = [...this.#drafts.keys()]) {
    for (const id of ids) {
      this.#drafts.get(id)?.node.remove();
      this.#drafts.delete(id);
    }
  }

  async #draw() {
    if (this.#drawing) return;
    this.#drawing = true;
    for (;;) {
      const stale = [...this.#drafts.values()]
        .flatMap((d) => [...d.parts.values()])
        .filter((p) => p.shown < p.text.length);
      if (!stale.length) break;
      await Promise.all(
        stale.map(async (part) => {
          part.shown = part.text.length;
          const prose = await this.markdown.render(part.text);
          this.follow(() => part.slot.replaceChildren(prose));
        }),
      );
      const size = stale.reduce((sum, part) => sum + part.shown, 0);
      await new Promise((resume) => setTimeout(resume, PAUSE_MS + size / CHARACTERS_PER_MS));
    }
    this.#drawing = false;
  }
}
