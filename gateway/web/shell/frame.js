/** The page's fixed parts: the side panel, which is a drawer on a phone, the header and the connection banner. */

import { arrowKeys, attempt, iconButton } from "../controls.js";
import { arrange, h } from "../dom.js";
import { icon } from "../icons.js";
import { currentRoute, href } from "../route.js";
import { switchTheme } from "./theme.js";

const narrow = matchMedia("(max-width: 760px)");

export class Frame {
  /** Where the session, or whatever else the URL names, is mounted. */
  body = h("div", { class: "pane-body" });
  /** Called when the drawer opens or closes, unless a link closes it. */
  onDrawer = () => {};
  #title = h("h1", { class: "clip", dir: "auto" });
  #extras = h("div", { class: "pane-extras" });
  #banner = h("div", { class: "connection", role: "status" });
  #opener = iconButton("menu", "Open sidebar", () => this.drawer(true));
  #side;
  #pane;
  #root;

  /**
   * @param {HTMLElement} root
   * @param {{search: import("./search/search.js").Search, list: HTMLElement, onNew: () => unknown}} parts
   */
  constructor(root, { search, list, onNew }) {
    const shelf = (/** @type {"archive" | "trash" | "chart"} */ name, /** @type {string} */ label) =>
      h("a", { href: href({ view: label.toLowerCase() }) }, icon(name), label);
    const shelves = [shelf("archive", "Archived"), shelf("trash", "Trash"), shelf("chart", "Usage")];
    const theme = iconButton("theme", "Switch between light and dark", switchTheme);
    const closer = iconButton("close", "Close sidebar", () => this.drawer(false));
    const newButton = h("button", { class: "button", onclick: attempt(onNew) }, icon("plus"), "New Session");
    this.#root = root;
    this.#side = h(
      "aside",
      { class: "side" },
      h("div", { class: "side-top" }, h("a", { href: "#" }, icon("chat"), "sessiongate"), closer),
      newButton,
      search.form,
      list,
      search.element,
      h("div", { class: "side-bottom" }, shelves, theme),
    );
    const header = h("header", { class: "pane-header" }, this.#opener, this.#title, this.#extras);
    this.#pane = h("main", { class: "pane" }, header, this.#banner, this.body);
    root.replaceChildren(this.#side, h("div", { class: "scrim", onclick: () => this.drawer(false) }), this.#pane);

    this.#side.addEventListener("keydown", (event) => {
      const usesArrows = event.target instanceof Element && event.target.matches("select, .search-filters *");
      if (usesArrows && event.key.startsWith("Arrow")) event.stopImmediatePropagation();
    });
    arrowKeys(this.#side, ".side-search input, .side-scroll :is(a, h2 button, .more)");
    this.#side.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("a")) this.#slide(false);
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
      search.input.focus();
      search.input.select();
    });
  }

  get isDrawerOpen() {
    return this.#pane.inert;
  }

  /** @param {boolean} open */
  drawer(open) {
    this.#slide(open);
    this.onDrawer();
  }

  /** @param {boolean} open */
  #slide(open) {
    open &&= narrow.matches;
    if (open === this.#pane.inert) return;
    this.#root.classList.toggle("drawer-open", open);
    this.#pane.inert = open;
    (open ? this.#side.querySelector("button") : this.#opener)?.focus();
  }

  /** Empty the pane, and return a container for what comes next. */
  clear() {
    const container = h("div", { class: "pane-body" });
    this.header("");
    this.body.replaceChildren(container);
    return container;
  }

  /**
   * @param {string} title
   * @param {HTMLElement[]} extras
   */
  header(title, extras = []) {
    document.title = title ? `${title} · sessiongate` : "sessiongate";
    this.#title.textContent = title || "sessiongate";
    this.#title.title = title;
    this.#title.classList.toggle("untitled", !title);
    arrange(this.#extras, extras);
  }

  /** Mark the link at the foot that leads to what is shown. */
  markCurrent() {
    for (const link of this.#side.querySelectorAll(".side-bottom a")) {
      link.ariaCurrent = link.getAttribute("href") === href({ view: currentRoute().view }) ? "page" : "false";
    }
  }

  /** @param {string} state The client's. */
  connection(state) {
    this.#banner.dataset.state = state;
    const texts = { connecting: "Connecting…", reconnecting: "Cannot reach the gateway. Reconnecting…" };
    this.#banner.textContent = state === "connecting" || state === "reconnecting" ? texts[state] : "";
  }
}
