/** The page's fixed parts: the side panel, which is a drawer on a phone, the header and the connection banner. */

import { arrange, h } from "../dom.js";
import { icon } from "../icons.js";
import { arrowKeys, attempt, iconButton } from "../controls.js";
import { href } from "../route.js";
import { switchTheme } from "./theme.js";

const narrow = matchMedia("(max-width: 760px)");

export class Frame {
  /** Where the session, or whatever else the URL names, is mounted. */
  body = h("div", { class: "pane-body" });
  #title = h("h1", { class: "clip", dir: "auto" });
  #extras = h("div", { class: "pane-extras" });
  #banner = h("div", { class: "connection", role: "status" });
  #opener = iconButton("menu", "Open sidebar", () => this.drawer(true));
  #side;
  #pane;
  #root;

  /**
   * @param {HTMLElement} root
   * @param {{search: HTMLInputElement, lists: HTMLElement[], onNew: () => unknown}} parts
   */
  constructor(root, { search, lists, onNew }) {
    const shelf = (/** @type {"archive" | "trash" | "chart"} */ name, /** @type {string} */ label) =>
      h("a", { href: href({ view: label.toLowerCase() }) }, icon(name), label);
    const theme = iconButton("theme", "Switch between light and dark", switchTheme);
    const closer = iconButton("close", "Close sidebar", () => this.drawer(false));
    const newButton = h("button", { class: "button", onclick: attempt(onNew) }, icon("plus"), "New Session");
    this.#root = root;
    this.#side = h(
      "aside",
      { class: "side" },
      h("div", { class: "side-top" }, h("a", { href: "#" }, icon("chat"), "sessiongate"), closer),
      newButton,
      h("div", { class: "side-search", role: "search" }, icon("search"), search),
      lists,
      h("div", { class: "side-bottom" }, shelf("archive", "Archived"), shelf("trash", "Trash"), shelf("chart", "Usage"), theme),
    );
    const header = h("header", { class: "pane-header" }, this.#opener, this.#title, this.#extras);
    this.#pane = h("main", { class: "pane" }, header, this.#banner, this.body);
    root.replaceChildren(this.#side, h("div", { class: "scrim", onclick: () => this.drawer(false) }), this.#pane);

    arrowKeys(this.#side, "input, .side-scroll a");
    this.#side.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("a")) this.drawer(false);
    });
    narrow.addEventListener("change", () => this.drawer(false));
    addEventListener("keydown", (event) => {
      if (event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]")) return;
      const command = (event.ctrlKey || event.metaKey) && !event.altKey;
      const key = `${event.shiftKey ? "shift+" : ""}${event.key?.toLowerCase()}`;
      if (key === "escape") this.drawer(false);
      if (!command || (key !== "k" && key !== "shift+o")) return;
      event.preventDefault();
      if (key === "shift+o") return newButton.click();
      this.drawer(true);
      search.focus();
      search.select();
    });
  }

  /** @param {boolean} open */
  drawer(open) {
    open &&= narrow.matches;
    if (open === this.#pane.inert) return;
    this.#root.classList.toggle("drawer-open", open);
    this.#pane.inert = open;
    (open ? this.#side.querySelector("button") : this.#opener)?.focus();
  }

  /**
   * @param {string} title
   * @param {HTMLElement[]} extras
   */
  header(title, extras = []) {
    document.title = title ? `${title} · sessiongate` : "sessiongate";
    this.#title.textContent = this.#title.title = title;
    arrange(this.#extras, extras);
  }

  /** @param {string} state The client's. */
  connection(state) {
    this.#banner.dataset.state = state;
    const texts = { connecting: "Connecting…", reconnecting: "Cannot reach the gateway. Reconnecting…" };
    this.#banner.textContent = state === "connecting" || state === "reconnecting" ? texts[state] : "";
  }
}
