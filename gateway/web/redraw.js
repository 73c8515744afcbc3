/** Drawing a list again without losing its elements or the focus. */

/**
 * What one drawing made, for the next to use again.
 * @template T
 */
export class Kept {
  /** @type {Map<string, T>} */
  #earlier = new Map();
  /** @type {Map<string, T>} */
  #used = new Map();

  /**
   * @param {string} key
   * @param {() => T} make
   */
  get(key, make) {
    const value = this.#used.get(key) ?? this.#earlier.get(key) ?? make();
    this.#used.set(key, value);
    return value;
  }

  /** Ends a drawing, and forgets what it did not use. */
  sweep() {
    [this.#earlier, this.#used] = [this.#used, new Map()];
  }
}

/** @param {HTMLElement} container */
function controlsIn(container) {
  const all = /** @type {HTMLElement[]} */ ([...container.querySelectorAll("a, button, select")]);
  return all.filter((control) => control.offsetParent);
}

/**
 * If drawing removes the focused control, the focus goes to the one that takes its place, or else to the container.
 * @param {HTMLElement} container
 * @param {() => void} draw
 */
export function keepingFocus(container, draw) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const at = container.contains(focused) ? controlsIn(container).indexOf(focused) : -1;
  draw();
  if (at < 0) return;
  const controls = controlsIn(container);
  const next = controls.includes(focused) ? focused : (controls[at] ?? controls.at(-1));
  if (!next) container.tabIndex = -1;
  (next ?? container).focus({ preventScroll: true });
}
