/** Handing bytes to the browser, to show or to save. */

import { h } from "./dom.js";

/**
 * A blob: URL has this page's origin, so one of a type that a browser runs, such as SVG, could give away the token.
 * @param {Blob} bytes
 */
export const inertUrl = (bytes) => URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));

/**
 * Have the browser save a file. The name needs no escaping, because the browser replaces what a name cannot hold.
 * @param {Blob} bytes
 * @param {string} name
 */
export function save(bytes, name) {
  const url = inertUrl(bytes);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
