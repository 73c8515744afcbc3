/** Notices that come and go in a corner of the page. */

import { h } from "./dom.js";
import { reasonOf } from "./errors.js";

/**
 * Show a temporary notice, with an optional button such as Undo.
 * @param {string} text
 * @param {{action?: string, onAction?: () => unknown, error?: boolean}} [options]
 */
export function toast(text, { action, onAction, error } = {}) {
  const act = () => {
    notice.remove();
    Promise.resolve().then(onAction).catch(report);
  };
  const notice = h(
    "div",
    { class: error ? "toast error" : "toast", role: error ? "alert" : null },
    h("span", null, text),
    action ? h("button", { type: "button", onclick: act }, action) : null,
  );
  const corner = document.getElementById("toasts");
  for (const earlier of corner?.querySelectorAll(".error") ?? []) if (earlier.textContent === text) earlier.remove();
  corner?.append(notice);
  if (corner && corner.children.length > 3) corner.firstElementChild?.remove();
  // The notice stays while someone is reading it or reaching for its button.
  const expire = () => (notice.matches(":hover, :focus-within") ? setTimeout(expire, 2000) : notice.remove());
  setTimeout(expire, action || error ? 10000 : 4000);
}

/**
 * Tell the user that something failed, and why.
 * @param {unknown} error
 */
export function report(error) {
  toast(reasonOf(error), { error: true });
}
