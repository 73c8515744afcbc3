/** Forks a session. A fork cannot hold a turn that is in progress, so the user chooses what happens to one. */

import { ask } from "../controls.js";
import { h } from "../dom.js";
import { go } from "../route.js";
import { toast } from "../toasts.js";
import { choices } from "./choices.js";

/** @typedef {import("/client/index.js").Client} Client */

const LEAVE_OUT = { name: "Fork without this turn", detail: "The copy ends before it, and the reply goes on here." };
const STOP = { name: "Stop the reply and fork", detail: "Both sessions keep the prompt and the reply so far." };

/**
 * @param {Client} client
 * @param {string} sessionId
 */
export async function fork(client, sessionId) {
  const { session, turn } = await client.call("session.peek", { sessionId });
  if (session.blank && !session.running) return toast("There is nothing to fork yet.");
  if (!session.running) return copy(client, sessionId);
  const choice = await askAboutTurn(await hasEarlierMessage(client, sessionId, turn));
  if (choice === LEAVE_OUT) return copy(client, sessionId, turn);
  if (choice !== STOP) return;
  // Only the turn that the user was asked about is stopped. If another has begun since, they are asked again.
  await client.call("session.stop", { sessionId, turn });
  return fork(client, sessionId);
}

/**
 * A turn can begin or end at any moment, so the notice is judged from the copy that was made.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} [unwanted] The turn that the user chose to leave out.
 */
async function copy(client, sessionId, unwanted = Infinity) {
  // The gateway takes one session's calls in order, so the second sees the session as the fork left it.
  const [{ session }, source] = await Promise.all([
    client.call("session.fork", { sessionId }),
    client.call("session.peek", { sessionId }),
  ]);
  const { turn } = await client.call("session.peek", { sessionId: session.sessionId });
  go({ session: session.sessionId });
  if (turn >= unwanted) toast("The reply had ended, so it was forked too. You are now in the copy.");
  else if (turn < source.turn) toast("Forked without the turn in progress. You are now in the copy.");
  else toast("Forked. You are now in the copy.");
}

/**
 * Whether the history begins before this turn.
 * @param {Client} client
 * @param {string} sessionId
 * @param {number} turn
 */
async function hasEarlierMessage(client, sessionId, turn) {
  const firstOne = { sessionId, limit: 1, attachments: /** @type {const} */ ("links") };
  let page;
  do page = await client.call("history.page", { ...firstOne, oldest: true });
  while (page.status === "preparing");
  if (!page.items.length) return false;
  const [event] = (await client.call("session.events", { ...firstOne, afterSeq: page.items[0].seq - 1 })).events;
  return !("turn" in event && event.turn === turn);
}

/** @param {boolean} canLeaveOut */
async function askAboutTurn(canLeaveOut) {
  const title = "A reply is in progress";
  if (!canLeaveOut) {
    const text = `A fork cannot hold an unfinished turn, and nothing comes before this one. ${STOP.detail}`;
    return (await ask(title, h("p", null, text), STOP.name, "primary")) ? STOP : null;
  }
  const { element, chosen } = choices("What to fork", [LEAVE_OUT, STOP]);
  const body = h("div", null, h("p", null, "A fork cannot hold an unfinished turn."), element);
  return (await ask(title, body, "Fork", "primary")) ? chosen() : null;
}
