// The reader's place in a session. It is kept in the browser's history, so that Back and a reload return to it.

/**
 * @typedef {object} Place
 * @property {number | null} asOfSeq The branch that was shown, or null for the present history.
 * @property {import("./branches.js").Junction[]} steps The pagers that led to it.
 * @property {string} [messageId] The first message in view. There is none if the reader was at the end.
 * @property {number} [offset] How far that message's top was below the top of the view.
 */

import { currentRoute } from "../../route.js";

const SETTLE_MS = 200;

/** @param {string} sessionId @returns {Place | undefined} */
export function savedPlace(sessionId) {
  return history.state?.place?.sessionId === sessionId ? history.state.place : undefined;
}

/**
 * @param {string} sessionId
 * @param {HTMLElement} scroller
 * @param {() => Place | undefined} placeNow
 * @param {AbortSignal} signal
 */
export function keepPlace(sessionId, scroller, placeNow, signal) {
  const { message, at } = currentRoute();
  const save = () => {
    const [route, place] = [currentRoute(), placeNow()];
    const isHere = route.session === sessionId && route.message === message && route.at === at;
    // The address changes a moment before the view is closed.
    if (signal.aborted || !place || !isHere) return;
    history.replaceState({ ...history.state, place: { sessionId, ...place } }, "");
  };
  let timer = 0;
  const saveSoon = () => {
    clearTimeout(timer);
    timer = window.setTimeout(save, SETTLE_MS);
  };
  scroller.addEventListener("scroll", saveSoon, { passive: true, signal });
  // A click may follow a link before the timer runs, or change the branch without any scrolling.
  addEventListener("click", (event) => event.isTrusted && (save(), saveSoon()), { capture: true, signal });
}
