// The files that will go with the next prompt. Each is uploaded as soon as it is added.

import { iconButton } from "../../controls.js";
import { h } from "../../dom.js";
import { reasonOf } from "../../errors.js";
import { report } from "../../toasts.js";

/** @import { PageClient } from "../../client.js" */
/** @import { Block } from "../history.js" */
/** @typedef {{name: string, block: Block}} Uploaded */
/** @typedef {{name: string, block?: Block, chip: HTMLElement, upload: AbortController}} Entry */

// Browsers and models both take these types. Any other goes as a file, which keeps its name and type.
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;

export class Tray {
  element = h("ul", { class: "tray", "aria-label": "Attachments" });
  /** @type {Set<Entry>} */
  #entries = new Set();
  #client;
  #onChange;

  /** @param {PageClient} client @param {(lostOne?: boolean) => void} onChange */
  constructor(client, onChange) {
    this.#client = client;
    this.#onChange = onChange;
  }

  /** @returns {Uploaded[]} */
  get files() {
    return [...this.#entries].flatMap(({ name, block }) => (block ? [{ name, block }] : []));
  }

  /** Replaces the files that are uploaded, and leaves those that are still on their way. */
  set files(files) {
    if (JSON.stringify(files) === JSON.stringify(this.files)) return;
    for (const entry of this.#entries) if (entry.block) this.#drop(entry);
    for (const { name, block } of files) this.#enter(name).block = block;
  }

  get uploading() {
    return this.files.length < this.#entries.size;
  }

  /** @param {File} file */
  async add(file) {
    const { name, type } = file;
    const entry = this.#enter(name);
    const progress = h("progress", { max: "1", value: "0", "aria-label": `Uploading ${name}` });
    entry.chip.lastChild?.before(progress);
    this.#onChange();
    try {
      const onProgress = (/** @type {number} */ fraction) => void (progress.value = fraction);
      const url = await this.#client.uploadWithProgress(file, { signal: entry.upload.signal, onProgress });
      const mediaType = type || "application/octet-stream";
      entry.block = IMAGE_TYPE.test(type) ? { type: "image", url } : { type: "file", url, mediaType, name };
      progress.remove();
      this.#onChange();
    } catch (error) {
      if (!entry.upload.signal.aborted) report(new Error(`${name} was not attached: ${reasonOf(error)}`));
      this.#drop(entry);
      this.#onChange(true);
    }
  }

  /** @param {string} name */
  #enter(name) {
    const remove = iconButton("close", `Remove ${name}`, () => {
      this.#drop(entry);
      this.#onChange(true);
    });
    const chip = h("li", { class: "attachment" }, h("span", { class: "clip" }, name), remove);
    /** @type {Entry} */
    const entry = { name, chip, upload: new AbortController() };
    this.#entries.add(entry);
    this.element.append(chip);
    return entry;
  }

  /** @param {Entry} entry */
  #drop(entry) {
    entry.upload.abort();
    entry.chip.remove();
    this.#entries.delete(entry);
  }
}
