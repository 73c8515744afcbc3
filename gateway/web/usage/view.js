/** The usage page. */

import { h } from "../dom.js";

/**
 * @param {import("/client/index.js").Client} client
 * @param {HTMLElement} root
 * @returns {import("../shell/shelves.js").Follower}
 */
export function showUsage(client, root) {
  root.append(h("div", { class: "usage" }));
  return { reload: async () => {}, changed() {}, removed() {}, close() {} };
}
