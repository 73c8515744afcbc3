/** Helpers that build elements. Strings always become text, so stored text never becomes markup. */

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * Make an element. `onx` props are listeners and the rest are attributes; null and false ones are left out.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, unknown> | null} [props]
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function h(tag, props, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value === null || value === undefined) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (typeof value === "boolean" && !name.startsWith("aria-")) element.toggleAttribute(name, value);
    else element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child === null || child === undefined || child === false) continue;
    element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/**
 * Make `children` the children of `parent`, touching as few as it can, so that focus and scrolling stay put.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(/** @type {Element[]} */ (children));
  const focused = document.activeElement;
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * Show a temporary notice, with an optional button such as Undo.
 * @param {string} text
 * @param {{action?: string, onAction?: () => unknown, error?: boolean}} [options]
 */
export function toast(text, { action, onAction, error } = {}) {
  const act = () => {
    notice.remove();
    Promise.resolve().then(onAction).catch(report);
  };
  const notice = h(
    "div",
    { class: error ? "toast error" : "toast", role: error ? "alert" : null },
    h("span", null, text),
    action ? h("button", { type: "button", onclick: act }, action) : null,
  );
  const shelf = document.getElementById("toasts");
  shelf?.append(notice);
  if (shelf && shelf.children.length > 3) shelf.firstElementChild?.remove();
  // The notice stays while someone is reading it or reaching for its button.
  const expire = () => (notice.matches(":hover, :focus-within") ? setTimeout(expire, 2000) : notice.remove());
  setTimeout(expire, action || error ? 10000 : 4000);
}

/**
 * Tell the user that something failed, and why.
 * @param {unknown} error
 */
export function report(error) {
  toast(error instanceof Error ? error.message : String(error), { error: true });
}

/**
 * A blob: URL has this page's origin, so one of a type that a browser runs, such as SVG, could give away the token.
 * @param {Blob} bytes
 */
export const inertUrl = (bytes) => URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));

/**
 * Have the browser save a file. The name needs no escaping, because the browser replaces what a name cannot hold.
 * @param {Blob} bytes
 * @param {string} name
 */
export function save(bytes, name) {
  const url = inertUrl(bytes);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
