/**
 * Stores the token. It is private to one tab until the gateway accepts it, and is only then shared with the others,
 * so that a stale link cannot sign them out.
 */

import { h } from "../dom.js";

const KEY = "sessiongate.token";

/** Move a token out of the address bar. Returns whether there was one. */
export function takeLinkToken() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const token = fragment.get("token");
  if (token === null) return false;
  fragment.delete("token");
  history.replaceState(null, "", fragment.size ? `#${fragment}` : location.pathname);
  sessionStorage.setItem(KEY, token);
  return true;
}

export function findToken() {
  return sessionStorage.getItem(KEY) || localStorage.getItem(KEY);
}

/** @param {string} token One that the gateway has accepted. */
export function keepToken(token) {
  localStorage.setItem(KEY, token);
  sessionStorage.removeItem(KEY);
}

/**
 * @param {HTMLElement} root
 * @param {boolean} refused
 */
export function tokenForm(root, refused) {
  sessionStorage.removeItem(KEY);
  addEventListener("storage", (event) => event.key === KEY && location.reload());
  const input = h("input", { class: "field", type: "password", required: true, autocomplete: "off" });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    const text = input.value.trim();
    sessionStorage.setItem(KEY, new URLSearchParams(text.split("#")[1]).get("token") ?? text);
    location.reload();
  };
  const form = h(
    "form",
    { onsubmit: submit },
    h("h1", null, "Connect to sessiongate"),
    h("p", null, "Open the link that ", h("code", null, "sessiongate serve"), " printed, or paste it here."),
    h("label", null, "Token or link", input),
    refused && h("p", { class: "problem", role: "alert" }, "The gateway refused that token."),
    h("button", { class: "button primary" }, "Connect"),
  );
  root.replaceChildren(h("main", { class: "gate" }, form));
  input.focus();
}
