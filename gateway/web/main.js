/** Starts the page: finds the token, connects, and shows the app or the token form. */

import { PageClient } from "./client.js";
import { App } from "./shell/app.js";
import { applyTheme } from "./shell/theme.js";
import { findToken, keepToken, takeLinkToken, tokenForm } from "./shell/token.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
applyTheme();
takeLinkToken();
const token = findToken();
let locked = !token;

// A link pasted into an open tab changes only the fragment.
addEventListener("hashchange", () => {
  if (takeLinkToken() && (locked || findToken() !== token)) location.reload();
});

if (token) {
  const client = new PageClient(token);
  const app = new App(client, root);
  client.onState((state) => {
    if (state === "open") keepToken(token);
    if (state !== "unauthorized") return;
    locked = true;
    app.close();
    tokenForm(root, true);
  });
} else {
  tokenForm(root, false);
}
