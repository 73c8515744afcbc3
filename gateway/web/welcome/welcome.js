/** The page that is shown when no session is open. */

import { button } from "../controls.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { href } from "../route.js";
import { ImportCard } from "./import-card.js";

/**
 * @param {string} title
 * @param {string} text
 * @param {string} command
 */
function tip(title, text, command) {
  return [h("h3", null, title), h("p", null, text), h("pre", null, command)];
}

const importHint = () =>
  tip("Bring your history", "Import your sessions from Claude Code, Codex, opencode and more.", "sessiongate import");

/**
 * @param {import("/client/index.js").Client} client
 * @param {import("../session/compose/chooser.js").Answerers} answerers
 * @param {() => unknown} onNew
 */
export function welcome(client, { model, agents }, onNew) {
  const names = new Intl.ListFormat("en", { type: "disjunction" }).format(model ? [model, ...agents] : agents);
  const setUp = [
    tip(
      "Set a model",
      "Restart the gateway with any OpenAI-compatible server. A key goes in SESSIONGATE_MODEL_KEY.",
      "sessiongate serve --model-url http://127.0.0.1:11434/v1 --model llama3.2",
    ),
    tip(
      "Or run a coding agent",
      "Restart the gateway with any agent that speaks the Agent Client Protocol.",
      "sessiongate serve --agent 'opencode=opencode acp'",
    ),
    tip(
      "Or attach your own agent",
      "It follows a session with session.subscribe and replies with session.append, as docs/api.md describes.",
      `${location.origin.replace("http", "ws")}/rpc`,
    ),
  ];
  return h(
    "div",
    { class: "welcome" },
    icon("chat"),
    h("h2", null, "Start a conversation"),
    h("p", null, names ? `Replies come from ${names}.` : "No model is set, so replies have to come from an agent."),
    button("Start chatting", onNew, "primary"),
    new ImportCard(client, importHint).element,
    names ? null : setUp.map((nodes) => h("section", null, nodes)),
  );
}

export function gone() {
  return h(
    "div",
    { class: "welcome" },
    icon("trash"),
    h("h2", null, "This session is not here"),
    h("p", null, "It was deleted, or the link is for another gateway."),
    h("a", { class: "button", href: href({ view: "trash" }) }, "Look in the trash"),
  );
}
