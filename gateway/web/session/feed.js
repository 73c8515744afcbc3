// Hands a session's events to the view in batches, at a pace that leaves the page usable while a reply streams.

/** @import { Client } from "/client/index.js" */
/** @import { Event, Opened } from "/client/types.js" */

const PAUSE_MS = 60;
// Each redraw renders the whole text, so a long draft is redrawn less often.
const CHARACTERS_PER_MS = 200;

/** Settles once the pointer's button is up again. @type {Promise<unknown> | null} */
let pressed = null;
addEventListener("pointerdown", ({ target }) => {
  if (!(target instanceof Element && target.closest(".transcript"))) return;
  const listening = new AbortController();
  pressed = new Promise((release) => listening.signal.addEventListener("abort", release));
  const { signal } = listening;
  for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"])
    addEventListener(type, () => listening.abort(), { signal });
  addEventListener("pointermove", (event) => event.buttons || listening.abort(), { signal });
});

/**
 * Follows a session from where it was opened. Returns the function that stops it.
 * @param {Client} client
 * @param {Opened} opened
 * @param {(events: Event[]) => Promise<number>} apply Resolves to how many characters it had to render.
 * @param {(error: Error) => void} onClosed
 */
export function subscribe(client, { session, seq, logId }, apply, onClosed) {
  /** @type {Event[]} */
  let arrived = [];
  let busy = false;
  const drain = async () => {
    busy = true;
    while (arrived.length) {
      // A redraw would scroll a button away from under the pointer, or spoil a selection that is being made.
      await pressed;
      const characters = await apply(arrived.splice(0));
      await new Promise((resume) => setTimeout(resume, PAUSE_MS + characters / CHARACTERS_PER_MS));
    }
    busy = false;
  };
  const onEvents = (/** @type {Event[]} */ events) => {
    arrived = arrived.concat(events);
    if (!busy) drain();
  };
  const unsubscribe = client.subscribe(session.sessionId, seq, { onEvents, onClosed }, { attachments: "links", logId });
  return () => {
    unsubscribe();
    arrived = [];
  };
}
