// The writes with which a browser asks for a reply.

import { ifMissing, isKind, RpcError } from "../errors.js";
import { fromUIMessages } from "./messages.js";

/**
 * @typedef {import("../index.js").Client} Client
 * @typedef {import("./messages.js").UIMessage} UIMessage
 */

/**
 * Starts a turn for the prompt. If the history has it already, that and all after it become a branch.
 * @param {Client} client
 * @param {string} sessionId
 * @param {UIMessage} message
 * @param {string} [replaces]
 */
export async function sendPrompt(client, sessionId, message, replaces) {
  const params = { sessionId, messageId: message.id, content: fromUIMessages([message])[0].content };
  try {
    return await client.call("session.prompt", { ...params, replaces });
  } catch (error) {
    if (!isKind(error, "not_found")) throw error;
  }
  // The chat is new, or this prompt was never stored because sending it failed.
  await client.call("session.create", { sessionId });
  return client.call("session.prompt", params);
}

/**
 * @param {Client} client
 * @param {string} sessionId
 * @param {UIMessage} prompt
 */
export async function answerAgain(client, sessionId, prompt) {
  const latest = await client.call("history.prompts", { sessionId, limit: 1 }).catch(ifMissing(null));
  // A retry keeps the old reply until there is a new one, but only the last prompt can have one.
  if (latest?.items[0]?.messageId === prompt.id) return client.call("session.retry", { sessionId });
  return sendPrompt(client, sessionId, prompt, prompt.id);
}

/**
 * Passes on what the person said to an agent's waiting requests. Their `reason` may be an option's id.
 * @param {Client} client
 * @param {string} sessionId
 * @param {import("../types.js").Approval[]} waiting
 * @param {UIMessage} reply
 */
export async function sendApprovals(client, sessionId, waiting, reply) {
  for (const { id, options } of waiting) {
    const answer = reply.parts.find((part) => part.state === "approval-responded" && part.approval.id === id)?.approval;
    if (!answer) continue;
    const [verb, opposite] = answer.approved ? ["allow", "reject"] : ["reject", "allow"];
    const named = options.find((option) => option.id === answer.reason && !option.kind?.startsWith(opposite));
    const option = named ?? options.find(({ kind }) => kind === `${verb}_once`);
    if (!option) {
      const ids = options.map((one) => one.id).join(", ");
      throw new RpcError(
        "invalid_params",
        `no option of this approval means "${verb} once", so give one of ${ids} as the reason`,
      );
    }
    await client.call("session.approve", { sessionId, approvalId: id, optionId: option.id }).catch((error) => {
      if (!isKind(error, "conflict")) throw error; // Someone else answered first, and the stream will show how.
    });
  }
}
