/**
 * Keeps the focus from falling to the page's body, where a keyboard or a screen reader would have to start again from
 * the top. When the focused element is removed, hidden or disabled, the nearest container that is left takes over.
 * A list can do better, by passing the focus to its next control: see `keepingFocus` in redraw.js.
 */

/** The element of the app that last had the focus, and then its ancestors. @type {HTMLElement[]} */
let trail = [];

/** @param {HTMLElement} element */
const canTakeFocus = (element) =>
  element.getClientRects().length > 0 &&
  element.checkVisibility({ visibilityProperty: true }) &&
  !element.matches(":disabled");

/** @param {HTMLElement} root */
export function keepFocusIn(root) {
  root.tabIndex = -1;
  const recover = () => {
    const { activeElement } = document;
    if (activeElement instanceof HTMLElement && activeElement !== document.body && canTakeFocus(activeElement)) return;
    const candidates = [document.querySelector("dialog"), ...trail];
    const heir = candidates.find((element) => element && canTakeFocus(element)) ?? root;
    if (heir.tabIndex < 0 && !heir.hasAttribute("tabindex")) heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  };
  root.addEventListener("focusin", ({ target }) => {
    trail = [];
    for (let at = /** @type {HTMLElement | null} */ (target); at && at !== root; at = at.parentElement) trail.push(at);
  });
  // Only the layout tells whether an element was hidden, so that check waits for the frame that computes it anyway.
  let frame = 0;
  const recoverSoon = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      recover();
    });
  };
  const changed = () => (trail[0]?.isConnected === false ? recover() : recoverSoon());
  new MutationObserver(changed).observe(document.body, { subtree: true, childList: true, attributes: true });
  addEventListener("focusout", recoverSoon);
  recoverSoon();
}
