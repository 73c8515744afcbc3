// Notices about a session's state, such as damage or progress in opening it.

import { h } from "../dom.js";

/** @param {string} label @param {() => unknown} action */
export function button(label, action, kind = "") {
  const node = h("button", { type: "button", class: `button ${kind}` }, label);
  node.addEventListener("click", async () => {
    node.disabled = true;
    try {
      await action();
    } finally {
      node.disabled = false;
    }
  });
  return node;
}

/** @param {"alert" | "status"} role @param {string} title @param {string} detail @param {Node[]} buttons */
export const notice = (role, title, detail, ...buttons) =>
  h(
    "div",
    { class: "session-notice", role },
    h("div", {}, h("strong", {}, title), ...(detail ? [h("p", {}, detail)] : [])),
    ...buttons,
  );

/** @param {number} progress */
export const preparing = (progress) =>
  notice(
    "status",
    "Preparing this session",
    `${Math.floor(progress * 100)}% of it is indexed.`,
    h("progress", { max: "1", value: String(progress), "aria-label": "Indexing" }),
  );

/** This bar shows no amount, because the gateway reads through a long log before it can report progress. */
export function opening() {
  const node = notice("status", "Opening this session", "", h("progress", { "aria-label": "Opening" }));
  node.classList.add("opening");
  return node;
}

const setup = () =>
  h(
    "p",
    {},
    "Start the gateway with ",
    h("code", {}, "sessiongate serve --model-url URL --model NAME"),
    " or ",
    h("code", {}, "--agent 'opencode=opencode acp'"),
    ", or attach your own agent, which answers through ",
    h("code", {}, "session.append"),
    ".",
  );

export const noModel = () =>
  h(
    "div",
    { class: "session-notice", role: "status" },
    h("div", {}, h("strong", {}, "No model is set. Your message is saved, and waits for an agent."), setup()),
  );

export const working = () =>
  h("div", { class: "working", role: "status" }, h("span", { class: "visually-hidden" }, "A reply is on its way"));

/** @param {{delayMs: number, error: string}} retry */
export const retrying = ({ delayMs, error }) =>
  notice("status", `Asking the model again${delayMs ? ` after ${Math.ceil(delayMs / 1000)} s` : ""}`, error);

/** @param {string | null} answerer */
export const welcome = (answerer) =>
  h(
    "div",
    { class: "session-welcome" },
    h("h2", {}, "Start a conversation"),
    ...(answerer ? [h("p", {}, `${answerer} will answer.`)] : [h("p", {}, "No model is set."), setup()]),
  );

/** @param {number} count */
const messages = (count) => (count === 1 ? "1 message" : `${count.toLocaleString("en")} messages`);

/** @param {number | null} count */
export const lostText = (count) =>
  count === null ? "An unknown number of messages" : count ? `About ${messages(count)}` : "No messages";

/** Marks where a repair could not save everything. @param {import("/client/types.js").Gap} gap */
export function gapNotice({ messages: lost, unchecked, repairable }) {
  let title = lost === 0 ? "Repaired after damage" : `${lostText(lost)} lost here to damage`;
  let detail = unchecked ? `The next ${messages(unchecked)} came from damaged bytes, and may hold wrong text.` : "";
  if (repairable) [title, detail] = ["The log was cut short here", "Run sessiongate repair to bring back what followed."];
  const text = h("div", {}, h("strong", {}, title), ...(detail ? [h("p", {}, detail)] : []));
  return h("div", { class: "session-notice gap", role: "note" }, text);
}
