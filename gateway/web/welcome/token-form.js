/** The page that asks for a token. It leaves the address alone, so a new token leads back to the same place. */

import { EXPIRED } from "/client/connection.js";
import { h } from "../dom.js";
import { awaitToken, takePastedToken } from "./token.js";

/**
 * @param {HTMLElement} root
 * @param {Error | null} refusal Why the last token did not work, if there was one.
 */
export function tokenForm(root, refusal) {
  awaitToken(() => location.reload());
  const input = h("input", { class: "field", type: "password", required: true, autocomplete: "off" });
  /** @param {Event} event */
  const submit = async (event) => {
    event.preventDefault();
    await takePastedToken(input.value.trim());
    location.reload();
  };
  const expired = refusal?.message === EXPIRED;
  const advice = expired
    ? ["Paste a new token or link. You will be back where you were, with any message that you had not sent."]
    : ["Open the link that ", h("code", null, "sessiongate serve"), " printed, or paste it here."];
  const form = h(
    "form",
    { onsubmit: submit },
    h("h1", null, expired ? "Connect again" : "Connect to sessiongate"),
    h("p", null, advice),
    h("label", null, "Token or link", input),
    refusal && h("p", { class: "problem", role: "alert" }, expired ? "Your token has expired." : sentence(refusal)),
    h("button", { class: "button primary" }, "Connect"),
  );
  // These are outside the root, and one that was left open would keep the keyboard from the form.
  for (const menu of document.querySelectorAll(".menu")) menu.remove();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  root.replaceChildren(h("main", { class: "gate" }, form));
  input.focus();
}

/** @param {Error} error */
const sentence = ({ message }) => `${message.charAt(0).toUpperCase()}${message.slice(1)}.`;
