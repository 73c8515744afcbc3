// Taking every owner's waiting prompts, as one of several workers.

import { isKind } from "./errors.js";
import { backOff } from "./policy.js";

/** @typedef {Pick<import("./index.js").Client, "call">} Caller */

const WAIT_MS = 20_000;
const CLAIM_ATTEMPTS = 8;
const TEMPORARY = /** @type {const} */ (["disconnected", "outcome_unknown", "storage", "overloaded"]);
const OF_ONE_SESSION = /** @type {const} */ (["not_found", "damaged", "unsupported"]);

/**
 * A prompt is claimed only when the worker asks for the next, so a busy worker leaves the rest to others.
 * The loop ends when the client is closed.
 * @param {Caller} client
 * @returns {AsyncGenerator<import("./types.js").WaitingPrompt, void>}
 */
export async function* waitingPrompts(client) {
  for (;;) {
    try {
      const prompt = await takeOne(client);
      if (prompt) yield prompt;
      else await pause(0); // Prompts that nobody can claim must not keep this loop spinning.
    } catch (error) {
      if (isKind(error, "closed")) return;
      if (!isKind(error, ...TEMPORARY)) throw error;
      await pause(3);
    }
  }
}

/** @param {Caller} client */
async function takeOne(client) {
  const { items } = await client.call("prompt.list", { waitMs: WAIT_MS });
  for (const prompt of items) if (await claim(client, prompt)) return prompt;
  return null;
}

/**
 * The claim keeps its id through retries, so that one whose answer was lost is found to be ours.
 * @param {Caller} client
 * @param {import("./types.js").WaitingPrompt} prompt
 */
async function claim(client, { owner, sessionId, logId, turn }) {
  const params = { owner, sessionId, logId, turn, claimId: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  for (let failures = 0; failures < CLAIM_ATTEMPTS; failures++) {
    try {
      return (await client.call("prompt.claim", params)).claimed;
    } catch (error) {
      if (isKind(error, ...OF_ONE_SESSION)) break;
      if (!isKind(error, ...TEMPORARY)) throw error;
      await pause(failures);
    }
  }
  return false;
}

/** @param {number} failures */
function pause(failures) {
  return new Promise((resolve) => setTimeout(resolve, backOff(failures)));
}
