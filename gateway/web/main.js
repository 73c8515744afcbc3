/** Starts the page: finds the token, connects, and shows the app or the token form. */

import { PageClient } from "./client.js";
import { keepFocusIn } from "./focus.js";
import { App } from "./shell/app.js";
import { applyTheme } from "./shell/theme.js";
import { keepUnsentOf } from "./unsent.js";
import { tokenForm } from "./welcome/token-form.js";
import { findToken, hasRenewal, keepToken, takeLinkToken, userOf } from "./welcome/token.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
applyTheme();
keepFocusIn(root);
await takeLinkToken();
const token = findToken();
let locked = !token;

// A link pasted into an open tab changes only the fragment. If it names no place, the tab stays where it was.
addEventListener("hashchange", async ({ oldURL }) => {
  if ((await takeLinkToken(new URL(oldURL).hash)) && (locked || findToken() !== token)) location.reload();
});

if (token) start(token);
else tokenForm(root, null);

/** @param {string} token */
function start(token) {
  keepUnsentOf(userOf(token));
  const client = new PageClient(token);
  const app = new App(client, root);
  let accepted = false;
  client.onState((state) => {
    // Only the first connection shares the token, because another tab may have been given a newer one since.
    if (state === "open" && !accepted) {
      accepted = true;
      keepToken(token);
    }
    if (state !== "unauthorized") return;
    locked = true;
    app.close();
    tokenForm(root, client.error);
    if (accepted && hasRenewal(token)) location.reload();
  });
}
