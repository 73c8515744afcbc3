/** The search box. Its results take the list's place, and stay while you step through them. */

import { arrange, h } from "../../dom.js";
import { icon } from "../../icons.js";
import { keepingFocus } from "../../redraw.js";
import { currentRoute } from "../../route.js";
import { SearchFilters } from "./filters.js";
import { SearchResults } from "./results.js";

/**
 * @typedef {object} SearchState All that it takes to show a search again as it was.
 * @property {string} query
 * @property {import("./filters.js").Values} filters
 * @property {import("./results.js").Extent} [extent]
 * @property {number} scroll
 */

const TYPING_MS = 150;

export class Search {
  input = h("input", { type: "search", "aria-label": "Search all sessions", placeholder: "Search", maxlength: 1000 });
  element = h("section", { class: "side-scroll", "aria-label": "Search results", hidden: true });
  /** Called when `state` has changed. */
  onChange = () => {};
  #note = h("p", { class: "side-note", role: "status" });
  /** The results of the latest search. @type {SearchResults | null} */
  #latest = null;
  /** The results on screen, which are those of an earlier search until the latest has an answer. */
  #shown = this.#latest;
  /** Where to scroll to as the results arrive. @type {number | null} */
  #scrollGoal = null;
  #timer = 0;
  #client;
  #list;
  #filters;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {import("../sidebar/sidebar.js").Sidebar} sidebar What the results stand in for.
   */
  constructor(client, sidebar) {
    this.#client = client;
    this.#list = sidebar.element;
    this.#filters = new SearchFilters(sidebar, () => this.update());
    const box = h("div", { class: "side-search" }, icon("search"), this.input, this.#filters.toggle);
    this.form = h("div", { class: "search-form", role: "search" }, box, this.#filters.element);
    this.element.addEventListener("scroll", () => this.onChange());
    this.input.addEventListener("input", () => {
      clearTimeout(this.#timer);
      this.#timer = window.setTimeout(() => this.update(), TYPING_MS);
      this.onChange();
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Enter") this.update();
      if (event.key === "Escape" && this.input.value) {
        event.preventDefault();
        this.clear();
      }
    });
  }

  /** @returns {SearchState} */
  get state() {
    const scroll = this.#scrollGoal ?? this.element.scrollTop;
    return { query: this.input.value, filters: this.#filters.values, extent: this.#latest?.extent, scroll };
  }

  set state({ query, filters, extent, scroll }) {
    this.input.value = query;
    this.#filters.values = filters;
    this.#search();
    if (this.#latest && extent) this.#latest.extent = extent;
    this.#scrollGoal = scroll;
    this.#draw();
  }

  get hasSearched() {
    return this.#latest !== null;
  }

  get hasFocus() {
    return [this.form, this.element].some((part) => part.contains(document.activeElement));
  }

  clear() {
    this.input.value = "";
    this.update();
  }

  /** Follow a change to the query, the filters or the open session. */
  update() {
    this.#search();
    this.#draw();
  }

  refresh() {
    for (const results of new Set([this.#shown, this.#latest])) results?.refresh();
  }

  close() {
    clearTimeout(this.#timer);
    for (const results of [this.#shown, this.#latest]) results?.close();
  }

  #search() {
    clearTimeout(this.#timer);
    const query = this.input.value.trim();
    const params = { query, match: /** @type {const} */ ("fragments"), ...this.#filters.apply(currentRoute().session) };
    if (JSON.stringify(params) === JSON.stringify(this.#latest?.params)) return;
    if (this.#latest !== this.#shown) this.#latest?.close();
    this.#latest = query ? new SearchResults(this.#client, params, () => this.#draw()) : null;
    this.#scrollGoal = 0;
  }

  #draw() {
    if (this.#shown !== this.#latest && (!this.#latest || this.#latest.ready)) {
      this.#shown?.close();
      this.#shown = this.#latest;
    }
    const [results, waiting] = [this.#shown, this.#shown !== this.#latest];
    if (!this.#latest && this.element.contains(document.activeElement)) this.input.focus();
    this.element.hidden = !this.#latest;
    this.#list.hidden = !!this.#latest;
    this.element.ariaBusy = String(waiting);
    const filtered = results?.error ? "" : this.#filters.reminder;
    const note = results ? results.note + filtered : "Searching…";
    if (this.#note.textContent !== note) this.#note.textContent = note; // A screen reader reads out each change.
    keepingFocus(this.element, () => arrange(this.element, [this.#note, ...(results?.draw() ?? [])]));
    for (const link of this.element.querySelectorAll("a")) {
      link.ariaCurrent = link.hash === location.hash ? "page" : "false";
    }
    if (!waiting && this.#scrollGoal !== null) {
      this.element.scrollTop = this.#scrollGoal;
      if (!results?.loading || Math.abs(this.element.scrollTop - this.#scrollGoal) < 1) this.#scrollGoal = null;
    }
    this.onChange();
  }
}
