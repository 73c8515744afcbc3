// Redacting text that the reader has selected.

import { ask, button } from "../../controls.js";
import { h } from "../../dom.js";
import { reasonOf } from "../../errors.js";
import { readUnsent, writeUnsent } from "../../unsent.js";

/** @import { Client } from "/client/index.js" */
/** @import { Redacted } from "/client/types.js" */
/** @import { Feedback } from "../notices.js" */

/** @param {Redacted} result @returns {[role: "alert" | "status", title: string, detail: string]} */
function describe({ replacements, items, left }) {
  const sessions = new Set(items.map((item) => item.sessionId)).size;
  const places = replacements === 1 ? "1 place" : `${replacements.toLocaleString()} places`;
  const done = `Redacted in ${places}${sessions > 1 ? `, in ${sessions.toLocaleString()} sessions` : ""}`;
  const remains = left.map(({ sessionId, cause }) => `${sessionId ?? "An upload"}: ${cause}`).join("\n");
  if (left.length)
    return ["alert", `${replacements ? done : "Nothing was redacted"}, and the text may remain`, remains];
  if (replacements) return ["status", done, "If it was a key, revoke it too."];
  const advice = "The text is not stored just as it is shown, perhaps because it spans formatting. Select less of it.";
  return ["alert", "Nothing was redacted", advice];
}

export class Redaction {
  /** This button shows while text is selected. */
  element = h(
    "div",
    { class: "selection-bar", hidden: true },
    button("Redact selection", () => this.#ask(this.#selected)),
  );
  #selected = "";
  #client;
  #sessionId;
  #feedback;

  /**
   * @param {Client} client
   * @param {string} sessionId
   * @param {HTMLElement} area Where a selection counts.
   * @param {Feedback} feedback
   * @param {AbortSignal} signal
   */
  constructor(client, sessionId, area, feedback, signal) {
    this.#client = client;
    this.#sessionId = sessionId;
    this.#feedback = feedback;
    // Pressing a button would clear the selection before the click.
    this.element.addEventListener("pointerdown", (event) => event.preventDefault());
    const selected = () => {
      const selection = getSelection();
      const text = area.contains(selection?.anchorNode ?? null) ? String(selection).trim() : "";
      if (!text && this.element.matches(":focus-within, :active")) return;
      this.#selected = text;
      this.element.hidden = !text;
    };
    document.addEventListener("selectionchange", selected, { signal });
  }

  /** Asks for a text, for those who cannot select one. */
  ask() {
    return this.#ask("");
  }

  /** @param {string} text @param {string} [problem] Why the last try was refused. @param {boolean} [everywhere] */
  async #ask(text, problem, everywhere = false) {
    const input = h("textarea", { class: "field", rows: "3", required: true, spellcheck: "false", autofocus: true });
    input.value = text;
    const all = h("input", { type: "checkbox", checked: everywhere });
    const body = h(
      "div",
      { class: "form" },
      h("label", null, "Text to redact", input),
      h(
        "p",
        { class: "aside" },
        "It becomes [redacted] in this session, with its branches, forks and subagents. This cannot be undone.",
      ),
      h("div", { class: "choices" }, h("label", null, all, "In all my other sessions too")),
      problem && h("p", { class: "problem", role: "alert" }, problem),
    );
    const confirmed = await ask("Redact text", body, "Redact", "danger");
    this.element.hidden = true;
    if (confirmed) await this.#redact(input.value, all.checked);
  }

  /** @param {string} text @param {boolean} everywhere */
  async #redact(text, everywhere) {
    const sessionId = this.#sessionId;
    const progress = this.#feedback.say("status", "Redacting…");
    try {
      const result = await (everywhere
        ? this.#client.call("gateway.redact", { text })
        : this.#client.call("session.redact", { sessionId, text }));
      // An unsaved edit began as a copy of a message, and saving it would write the text back.
      const edits = Object.entries(readUnsent(sessionId).edits ?? {});
      writeUnsent(sessionId, {
        edits: Object.fromEntries(edits.map(([id, edit]) => [id, edit.replaceAll(text, "[redacted]")])),
      });
      this.#feedback.say(...describe(result));
    } catch (error) {
      progress.remove();
      await this.#ask(text, reasonOf(error), everywhere);
    }
  }
}
