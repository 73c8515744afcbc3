// The files that will go with the next prompt. Each is uploaded as soon as it is added.

import { h, report } from "../dom.js";
import { icon } from "../icons.js";
import { reasonOf } from "./history.js";

/** @import { Client } from "/client/index.js" */
/** @import { Block } from "./history.js" */
/** @typedef {{chip: HTMLElement, upload: AbortController, block?: Block}} Entry */

// Browsers and models both take these types. Any other goes as a file, which keeps its name and type.
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;

export class Tray {
  element = h("ul", { class: "tray", "aria-label": "Attachments" });
  /** @type {Set<Entry>} */
  #entries = new Set();
  #client;
  #onChange;

  /** @param {Client} client @param {(lostOne?: boolean) => void} onChange */
  constructor(client, onChange) {
    this.#client = client;
    this.#onChange = onChange;
  }

  get blocks() {
    return [...this.#entries].flatMap((entry) => entry.block ?? []);
  }

  get uploading() {
    return this.blocks.length < this.#entries.size;
  }

  /** @param {File} file */
  async add(file) {
    const { name, type } = file;
    const onclick = () => this.#remove(entry);
    const remove = h("button", { type: "button", class: "icon-button", "aria-label": `Remove ${name}`, onclick });
    remove.append(icon("close"));
    const chip = h("li", { class: "attachment", "aria-busy": "true" }, h("span", { class: "clip" }, name), remove);
    /** @type {Entry} */
    const entry = { chip, upload: new AbortController() };
    this.#entries.add(entry);
    this.element.append(chip);
    this.#onChange();
    try {
      const url = await this.#client.upload(file, { signal: entry.upload.signal });
      const mediaType = type || "application/octet-stream";
      entry.block = IMAGE_TYPE.test(type) ? { type: "image", url } : { type: "file", url, mediaType, name };
      chip.ariaBusy = "false";
      this.#onChange();
    } catch (error) {
      if (!entry.upload.signal.aborted) report(new Error(`${name} was not attached: ${reasonOf(error)}`));
      this.#remove(entry);
    }
  }

  /** @param {Block[]} sent */
  clear(sent) {
    for (const entry of this.#entries) if (entry.block && sent.includes(entry.block)) this.#remove(entry);
  }

  /** @param {Entry} entry */
  #remove(entry) {
    entry.upload.abort();
    entry.chip.remove();
    this.#entries.delete(entry);
    this.#onChange(true);
  }
}
