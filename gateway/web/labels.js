/** How sessions, workspaces and times are named on the page. */

/** @param {{title: string | null, blank?: boolean}} session */
export function titleOf(session) {
  return session.title?.trim() || (session.blank ? "New session" : "Untitled");
}

/**
 * The same text for every spelling of a folder. In summaries, those of a Windows folder differ only in case.
 * @param {string | null | undefined} cwd
 */
export function workspaceOf(cwd) {
  return cwd && /^([A-Z]:\\|\\\\)/.test(cwd) ? cwd.toLowerCase() : (cwd ?? "");
}

/**
 * Each workspace's name: the last part of its path, or as many parts as it takes to tell it from the others.
 * @param {string[]} paths
 */
export function workspaceNames(paths) {
  /** @type {Map<string, string>} */
  const names = new Map();
  for (let parts = 1; parts <= 3; parts++) {
    for (const [name, [path, ...others]] of Map.groupBy(paths, (one) => tailOf(one, parts))) {
      if (name && path && !others.length && !names.has(path)) names.set(path, name);
    }
  }
  return new Map(paths.map((path) => [path, names.get(path) ?? (path || "Unnamed folder")]));
}

/**
 * @param {string} path
 * @param {number} parts
 */
export function tailOf(path, parts = 1) {
  return path.split(/[\\/]/).filter(Boolean).slice(-parts).join("/");
}

/** The tools whose sessions can be imported, by the `tool` of their summaries. */
export const TOOL_NAMES = new Map([
  ["chatgpt", "ChatGPT"],
  ["claude-ai", "Claude.ai"],
  ["claude-code", "Claude Code"],
  ["cline", "Cline"],
  ["codex", "Codex"],
  ["copilot-cli", "Copilot CLI"],
  ["dsh", "DeepSeek Harness"],
  ["gemini-cli", "Gemini CLI"],
  ["opencode", "OpenCode"],
  ["pi", "Pi"],
  ["reasonix", "Reasonix"],
]);

/** @param {string | null} tool */
export function toolName(tool) {
  return tool && (TOOL_NAMES.get(tool) ?? tool);
}

/** @param {(string | false | null | undefined)[]} details */
export function joined(details) {
  return details.filter(Boolean).join(" · ");
}

// Making a format takes far longer than using one.
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const DAY_AND_YEAR = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/**
 * The time for today, the day for this year, and otherwise the day with its year.
 * @param {number} time
 */
export function shortDateOf(time) {
  const [date, now] = [new Date(time), new Date()];
  if (Number.isNaN(date.getTime())) return ""; // The gateway takes times that are too large for a Date.
  if (date.toDateString() === now.toDateString()) return TIME.format(date);
  return (date.getFullYear() === now.getFullYear() ? DAY : DAY_AND_YEAR).format(date);
}

/** @param {number} time */
export function dateOf(time) {
  if (!shortDateOf(time)) return "";
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
