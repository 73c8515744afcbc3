// Images and files in messages. Their bytes are fetched with the token, and only once they are wanted.

import { attempt } from "../../controls.js";
import { h } from "../../dom.js";
import { inertUrl, save } from "../../downloads.js";
import { isKind, reasonOf } from "../../errors.js";
import { icon } from "../../icons.js";
import { isLink } from "../history.js";

/** @import { Client } from "/client/index.js" */

const LONGEST_URL = 120;
const LARGEST_IMAGE = 64 * 2 ** 20;

/** @param {string} text @param {...Node} more */
const placeholder = (text, ...more) => h("p", { class: "attachment unavailable" }, icon("warning"), text, ...more);

/** @param {string} label @param {string} url */
function elsewhere(label, url) {
  const link = { href: url, class: "remote-image", target: "_blank", rel: "noopener noreferrer" };
  const shown = /^https?:\/\//i.test(url) ? h("a", link, url) : url.slice(0, LONGEST_URL);
  return h("p", { class: "aside" }, `${label}: `, shown);
}

/** An image's height must be known before it is placed, or the page would jump. @param {string} src */
async function decoded(src) {
  const image = Object.assign(new Image(), { src, alt: "Attached image" });
  return image.decode().then(
    () => image,
    () => null,
  );
}

/** SVG shows only under its own type. That is safe in a data: URL, which has no origin. @param {Blob} bytes */
async function decodedSvg(bytes) {
  const text = await bytes.text();
  return text.includes("<svg") ? decoded(`data:image/svg+xml,${encodeURIComponent(text)}`) : null;
}

export class Attachments {
  /** @type {WeakMap<Element, () => void>} */
  #waiting = new WeakMap();
  #observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      this.#observer.unobserve(target);
      this.#waiting.get(target)?.();
    }
  });
  /** @type {Set<HTMLImageElement>} Those whose blob: URL is still to be revoked. */
  #images = new Set();
  #client;
  #closed;
  #swap;

  /**
   * @param {Client} client
   * @param {AbortSignal} closed
   * @param {(old: Element, node: Element) => void} swap Replaces an element, and keeps the reader's place.
   */
  constructor(client, closed, swap) {
    this.#client = client;
    this.#closed = closed;
    this.#swap = swap;
    closed.addEventListener("abort", () => {
      this.#observer.disconnect();
      for (const image of this.#images) URL.revokeObjectURL(image.src);
    });
  }

  /** @param {string} url */
  image(url) {
    if (!isLink(url) && !/^data:image\//i.test(url)) return elsewhere("Image", url);
    const slot = h("div", { class: "image-slot", role: "img", "aria-label": "Attached image, loading" });
    return this.#onceSeen(slot, async () => {
      const node = await this.#load(url).catch((error) => this.#failure(url, error));
      this.#swap(slot, node);
      if (node instanceof HTMLImageElement) this.#images.add(node);
      this.#revokeRemoved();
    });
  }

  /** @param {{url: string, mediaType: string, name?: string}} block */
  file({ url, mediaType, name }) {
    const label = name || "Attachment";
    const content = [icon("download"), h("span", { class: "clip" }, label), h("small", { class: "clip" }, mediaType)];
    if (/^data:/i.test(url)) return h("a", { class: "attachment", href: url, download: label }, content);
    if (!isLink(url)) return elsewhere(label, url);
    const button = h("button", { type: "button", class: "attachment" }, content);
    const showMissing = () => this.#swap(button, placeholder(`${label} is missing`));
    const download = async () => {
      try {
        save(await (await this.#client.download(url)).blob(), label);
      } catch (error) {
        if (!isKind(error, "not_found")) throw error;
        showMissing();
      }
    };
    button.addEventListener("click", attempt(download));
    return this.#onceSeen(button, () =>
      this.#client.download(url, { end: 1 }).catch((error) => isKind(error, "not_found") && showMissing()),
    );
  }

  /** @param {HTMLElement} element @param {() => void} callback */
  #onceSeen(element, callback) {
    this.#waiting.set(element, callback);
    this.#observer.observe(element);
    return element;
  }

  /** @param {string} url @returns {Promise<Element>} */
  async #load(url) {
    if (!isLink(url)) return (await decoded(url)) ?? placeholder("An image that cannot be shown");
    const response = await this.#client.download(url, { signal: this.#closed });
    if (Number(response.headers.get("Content-Length")) > LARGEST_IMAGE) {
      await response.body?.cancel();
      return this.file({ url, name: "Image", mediaType: "too large to show" });
    }
    const bytes = await response.blob();
    const source = inertUrl(bytes);
    const image = await decoded(source);
    if (image) return image;
    URL.revokeObjectURL(source);
    return (await decodedSvg(bytes)) ?? this.file({ url, name: "Image", mediaType: "cannot be shown" });
  }

  /** @param {string} url @param {unknown} error */
  #failure(url, error) {
    if (isKind(error, "not_found")) return placeholder("This image is missing");
    const onclick = () => this.#swap(node, this.image(url));
    const retry = h("button", { type: "button", class: "badge", title: reasonOf(error), onclick }, "Try again");
    /** @type {HTMLElement} */
    const node = placeholder("This image could not be loaded", retry);
    return node;
  }

  /** A URL lasts as long as its image is on the page, because the browser's "Save image" needs it. */
  #revokeRemoved() {
    for (const image of this.#images) {
      if (image.isConnected) continue;
      URL.revokeObjectURL(image.src);
      this.#images.delete(image);
    }
  }
}
