/** Keeps the search with each entry of the browser's history, so that Back, Forward and a reload bring it back. */

const SAVE_MS = 400; // Browsers limit how often a page may write to its history.

export class SearchHistory {
  #timer = 0;
  #search;
  #frame;

  /**
   * @param {import("./search.js").Search} search
   * @param {import("../frame.js").Frame} frame
   * @param {AbortSignal} signal
   */
  constructor(search, frame, signal) {
    this.#search = search;
    this.#frame = frame;
    search.onChange = frame.onDrawer = () => void (this.#timer ||= window.setTimeout(() => this.save(), SAVE_MS));
    // A click may follow a link, so the entry is brought up to date before it is left.
    addEventListener("click", () => this.#timer && this.save(), { capture: true, signal });
    addEventListener("beforeunload", () => this.#timer && this.save(), { signal });
    addEventListener("popstate", () => this.#arrive(), { signal });
    this.#arrive();
  }

  save() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const state = { ...history.state, search: this.#search.state, drawer: this.#frame.isDrawerOpen };
    if (JSON.stringify(state) !== JSON.stringify(history.state)) history.replaceState(state, "");
  }

  /** An entry that is new has no search, and takes on the one that is on screen. */
  #arrive() {
    const { search, drawer } = history.state ?? {};
    this.#frame.drawer(!!(search?.query && drawer));
    if (search) this.#search.state = search;
    else this.#search.update();
    this.save();
  }
}
