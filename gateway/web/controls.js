/** Buttons, menus and dialogs. */

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { report } from "./toasts.js";

/** @typedef {import("./icons.js").IconName} IconName */
/** @typedef {{label: string, icon: IconName, run: () => unknown, danger?: boolean}} MenuItem */

// Safari ends an IME composition before the key press that confirms it, so only this key code identifies that press.
const IME_KEY_CODE = 229;

/** Whether Enter was pressed for its own sake, and not to confirm a composed character. @param {KeyboardEvent} event */
export const isEnter = (event) => event.key === "Enter" && !event.isComposing && event.keyCode !== IME_KEY_CODE;

/**
 * A click listener that reports a failure, and ignores clicks until the work is done.
 * @param {(button: HTMLElement) => unknown} run
 */
export function attempt(run) {
  let busy = false;
  return async (/** @type {Event} */ event) => {
    if (busy) return;
    busy = true;
    try {
      await run(/** @type {HTMLElement} */ (event.currentTarget));
    } catch (error) {
      report(error);
    }
    busy = false;
  };
}

/**
 * @param {string} label
 * @param {() => unknown} run
 * @param {string} [kind]
 */
export function button(label, run, kind = "") {
  return h("button", { type: "button", class: `button ${kind}`, onclick: attempt(run) }, label);
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {(button: HTMLElement) => unknown} run
 */
export function iconButton(name, label, run) {
  const props = { type: "button", class: "icon-button", "aria-label": label, title: label, onclick: attempt(run) };
  return h("button", props, icon(name));
}

/**
 * Let the up and down arrows move the focus among the elements that match.
 * @param {HTMLElement} parent
 * @param {string} selector
 */
export function arrowKeys(parent, selector) {
  parent.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.isComposing) return;
    const all = /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);
    const shown = all.filter((element) => element.offsetParent);
    event.preventDefault();
    shown[shown.indexOf(/** @type {HTMLElement} */ (event.target)) + step]?.focus();
  });
}

/**
 * @param {string} label
 * @param {() => MenuItem[]} items
 */
export function menuButton(label, items) {
  const opener = iconButton("more", label, () => openMenu(opener, items()));
  opener.setAttribute("aria-haspopup", "menu");
  return opener;
}

/**
 * @param {HTMLElement} opener
 * @param {MenuItem[]} items
 */
function openMenu(opener, items) {
  const close = () => {
    menu.hidePopover();
    opener.focus();
  };
  const entries = items.map((item) => {
    const onclick = attempt(() => (close(), item.run()));
    const props = { role: "menuitem", class: item.danger ? "danger" : null, onclick };
    return h("button", props, icon(item.icon), item.label);
  });
  const menu = h("div", { class: "menu", role: "menu", popover: "auto" }, entries);
  menu.addEventListener("toggle", () => {
    const open = menu.matches(":popover-open");
    opener.setAttribute("aria-expanded", String(open));
    if (!open) menu.remove();
  });
  menu.addEventListener("keydown", (event) => {
    const at = entries.findIndex((entry) => entry === event.target);
    const next = { ArrowDown: (at + 1) % entries.length, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (next !== undefined) entries.at(next)?.focus();
    else if (event.key === "Tab" || event.key === "Escape") close();
    else return;
    event.preventDefault();
  });
  document.body.append(menu);
  menu.showPopover();
  const { right, bottom } = opener.getBoundingClientRect();
  menu.style.left = `${Math.max(8, right - menu.offsetWidth)}px`;
  menu.style.top = `${Math.max(8, Math.min(bottom + 4, innerHeight - menu.offsetHeight - 8))}px`;
  entries[0]?.focus();
}

/**
 * Ask in a modal dialog. Resolves to whether the user went ahead.
 * @param {string} title
 * @param {Node | string} body
 * @param {string} verb
 * @param {"primary" | "danger"} kind
 * @returns {Promise<boolean>}
 */
export function ask(title, body, verb, kind) {
  const cancel = button("Cancel", () => dialog.close());
  const buttons = h("div", { class: "buttons" }, cancel, h("button", { class: `button ${kind}`, value: "yes" }, verb));
  const form = h("form", { method: "dialog" }, h("h2", null, title), body, buttons);
  const dialog = h("dialog", { class: "question", "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/**
 * Open a wide modal dialog about the current session. It is removed when it closes.
 * @param {string} title
 * @param {Node[]} content
 * @param {Node[]} buttons
 */
export function openDialog(title, content, buttons) {
  const parts = [
    h("h2", null, title),
    h("div", { class: "dialog-content" }, content),
    h("div", { class: "buttons" }, buttons),
  ];
  const dialog = h("dialog", { class: "wide", "aria-label": title }, parts);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
