/** The form that narrows a search, and the parameters that it stands for. */

import { button, iconButton } from "../../controls.js";
import { h } from "../../dom.js";
import { TOOL_NAMES, toolName } from "../../labels.js";

/** @import { Hit, Summary } from "/client/types.js" */
/** @typedef {Partial<Record<"cwd" | "tool" | "model" | "part" | "from" | "to" | "here", string>>} Values */
/** @typedef {{workspaces: {names: Map<string, string>}, sessions: Summary[]}} Known Where the choices come from. */

/** Each part of a conversation, with its name as a filter and as a hit. @type {Map<Hit["in"], [string, string]>} */
export const PARTS = new Map([
  ["title", ["Titles", "Title"]],
  ["prompt", ["Prompts", "Prompt"]],
  ["reply", ["Replies", "Reply"]],
  ["tool-call", ["Commands", "Command"]],
  ["tool-result", ["Tool output", "Output"]],
  ["reasoning", ["Reasoning", "Reasoning"]],
  ["summary", ["Summaries", "Summary"]],
  ["context", ["Injected context", "Context"]],
]);

const NAMES = {
  part: "part",
  cwd: "workspace",
  tool: "tool",
  model: "model",
  from: "date",
  to: "date",
  here: "this session",
};

/**
 * The start of a day, or of one some days later, in the reader's time zone.
 * @param {string | undefined} day
 */
function midnight(day, daysLater = 0) {
  const date = new Date(`${day}T00:00`);
  return day ? date.setDate(date.getDate() + daysLater) || undefined : undefined;
}

/**
 * @param {HTMLSelectElement} select
 * @param {string} any
 * @param {Map<string, string>} names
 * @param {string} value It is offered even if it has no name, since a search from earlier may use it.
 */
function offer(select, any, names, value = "") {
  const choices = new Map([["", any], ...names]);
  if (!choices.has(value)) choices.set(value, value);
  select.replaceChildren(...[...choices].map(([one, name]) => new Option(name, one)));
  select.value = value;
}

export class SearchFilters {
  toggle = iconButton("filter", "Search filters", () => this.#show(!!this.element.hidden));
  #fields = {
    part: h("select", { class: "field" }),
    cwd: h("select", { class: "field" }),
    tool: h("select", { class: "field" }),
    model: h("input", { class: "field", list: "search-models", placeholder: "Its exact name", autocomplete: "off" }),
    from: h("input", { class: "field", type: "date" }),
    to: h("input", { class: "field", type: "date" }),
  };
  #here = h("input", { type: "checkbox" });
  #models = h("datalist", { id: "search-models" });
  #known;

  /**
   * @param {Known} known
   * @param {() => void} onChange
   */
  constructor(known, onChange) {
    this.#known = known;
    const { part, cwd, tool, model, from, to } = this.#fields;
    const labelled = Object.entries({ "Look in": part, Workspace: cwd, Tool: tool, Model: model, From: from, To: to });
    const reset = button("Reset", () => {
      this.values = {};
      onChange();
    });
    this.element = h(
      "div",
      { class: "search-filters", role: "group", "aria-label": "Search filters", onchange: onChange },
      labelled.map(([name, field]) => {
        field.id = `search-${name.toLowerCase().replace(" ", "-")}`;
        return h("div", null, h("label", { for: field.id }, name), field);
      }),
      h("footer", null, h("label", null, this.#here, "This session only"), reset),
      this.#models,
    );
    this.#show(false);
  }

  /** Such as " (filtered by workspace and date)". A filter outlasts its search, and is easily forgotten. */
  get reminder() {
    const names = new Set(Object.keys(this.values).map((name) => NAMES[/** @type {keyof Values} */ (name)]));
    return names.size ? ` (filtered by ${new Intl.ListFormat("en").format(names)})` : "";
  }

  /** Those that are set. @returns {Values} */
  get values() {
    const pairs = Object.entries(this.#fields).map(([name, field]) => [name, field.value]);
    return Object.fromEntries([...pairs, ["here", this.#here.checked ? "yes" : ""]].filter(([, value]) => value));
  }

  set values(values) {
    const { part, cwd, tool, model, from, to } = this.#fields;
    const { workspaces, sessions } = this.#known;
    const tools = new Set([...sessions.flatMap((one) => one.tool ?? []), ...TOOL_NAMES.keys()]);
    const models = new Set(sessions.flatMap((one) => one.model ?? []));
    offer(part, "Everything", new Map([...PARTS].map(([one, [name]]) => [one, name])), values.part);
    offer(cwd, "Any", workspaces.names, values.cwd);
    offer(tool, "Any", new Map([...tools].map((one) => [one, toolName(one) ?? one])), values.tool);
    this.#models.replaceChildren(...[...models].map((one) => new Option(one)));
    [model.value, from.value, to.value] = [values.model ?? "", values.from ?? "", values.to ?? ""];
    this.#here.checked = !!values.here;
  }

  /**
   * Fits the form to the open session, and returns the parameters for `session.search`.
   * @param {string | undefined} openSessionId
   */
  apply(openSessionId) {
    this.#here.disabled = !openSessionId;
    this.#here.checked &&= !!openSessionId;
    const { part, cwd, tool, model, from, to, here } = this.values;
    const count = Object.keys(this.values).length;
    this.toggle.dataset.count = count ? String(count) : "";
    const parts = [...PARTS.keys()].filter((one) => !part || one === part);
    const [after, before] = [midnight(from), midnight(to, 1)];
    return { in: parts, cwd, tool, model: model?.trim(), after, before, sessionId: here && openSessionId };
  }

  /** @param {boolean} open */
  #show(open) {
    this.values = { ...this.values }; // This offers the workspaces, tools and models that are known by now.
    this.element.hidden = !open;
    this.toggle.ariaExpanded = String(open);
  }
}
