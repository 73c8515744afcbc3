/** What the import card shows at each stage. */

import { button } from "../controls.js";
import { h } from "../dom.js";
import { joined, toolName } from "../labels.js";

/** @import { FileProblem, ImportStatus, ToolTranscripts, WatchStatus } from "/client/types.js" */

/** @param {number} number @param {string} noun */
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} number */
export const transcripts = (number) => counted(number, "transcript");

/**
 * @param {ToolTranscripts[]} tools
 * @param {(tools: string[]) => unknown} onImport
 * @param {() => void} onDecline
 */
export function offer(tools, onImport, onDecline) {
  const boxes = tools.map(({ pending }) => h("input", { type: "checkbox", checked: pending > 0 }));
  const rows = tools.map((tool, at) => h("label", null, boxes[at], toolName(tool.tool), amount(tool)));
  const chosen = () => tools.filter((_, at) => boxes[at].checked);
  const start = button("Import", () => onImport(chosen().map(({ tool }) => tool)), "primary");
  const label = () => {
    const pending = chosen().reduce((sum, tool) => sum + tool.pending, 0);
    start.textContent = pending ? `Import ${transcripts(pending)}` : "Import";
    start.disabled = !chosen().length;
  };
  label();
  return [
    h("h3", null, "Bring your history"),
    h("p", null, "These are on this machine. Importing leaves the tools’ own files as they are."),
    h("div", { class: "tools", role: "group", "aria-label": "Tools", onchange: label }, rows),
    h("div", { class: "buttons" }, start, button("Not now", onDecline)),
  ];
}

/** @param {ToolTranscripts} tool */
function amount({ transcripts: all, pending }) {
  const state = pending ? `${pending.toLocaleString("en")} to import` : "up to date";
  return h("small", null, pending === all ? transcripts(all) : `${transcripts(all)}, ${state}`);
}

/** Its elements are kept from one update to the next, so that the bar moves smoothly. */
export function progress() {
  const bar = h("progress", { "aria-label": "Import" });
  const counts = h("p");
  return {
    nodes: [h("h3", null, "Importing…"), bar, counts, h("p", null, "It goes on if you leave this page or close it.")],
    /** @param {ImportStatus} run */
    update(run) {
      if (run.fraction) bar.value = run.fraction;
      else bar.removeAttribute("value");
      counts.textContent = totals(run) || "Starting";
    },
  };
}

/**
 * @param {ImportStatus} run
 * @param {() => void} onClose
 */
export function summary(run, onClose) {
  const ending = run.failed ? `Import finished, but ${transcripts(run.failed)} failed` : "Import finished";
  const result = h(
    "div",
    { role: "status" },
    h("h3", null, run.problem ? "The import stopped early" : ending),
    h("p", null, totals(run) || "Nothing was imported."),
    run.problem && h("p", { class: "problem" }, `What was imported is kept. Import again to go on (${run.problem}).`),
  );
  return [
    result,
    ...problems("What failed", run.failures, run.failed),
    ...problems("What was skipped or left out", run.omissions, run.skipped),
    h("div", { class: "buttons" }, button("Done", onClose)),
  ];
}

/** @param {ImportStatus} run */
function totals({ imported, unchanged, skipped, failed, badLines }) {
  const part = (/** @type {number} */ number, /** @type {string} */ what) =>
    number > 0 && `${number.toLocaleString("en")} ${what}`;
  return joined([
    part(imported, "imported"),
    part(unchanged, "already here"),
    part(skipped, "skipped"),
    part(failed, "failed"),
    badLines > 0 && `${counted(badLines, "unreadable line")} left out`,
  ]);
}

/** A gateway with `--watch` imports everything by itself, so there is nothing to offer. @param {WatchStatus} watch */
export function following({ state, found, done, failed, failures, problem }) {
  const text = {
    starting: "Looking for transcripts…",
    importing: `${done.toLocaleString("en")} of ${counted(found, "file")} imported so far.`,
    watching: found ? "Their new conversations appear here as you work." : "No transcripts were found yet.",
  }[state];
  return [
    h("h3", null, "Following your other tools"),
    h("p", null, text),
    ...(problem ? [h("p", { class: "problem" }, `At present, ${problem}.`)] : []),
    ...problems(`${counted(failed, "file")} failed`, failures, failed),
  ];
}

/**
 * @param {string} title
 * @param {FileProblem[]} listed The gateway lists only so many.
 * @param {number} total
 */
function problems(title, listed, total) {
  if (!listed.length) return [];
  const items = listed.map(({ path, cause }) => h("li", null, h("code", null, path), h("p", null, cause)));
  const more = h("p", null, "There are more. ", h("code", null, "sessiongate import"), " lists them all.");
  return [h("details", null, h("summary", null, title), h("ul", null, items), total > listed.length && more)];
}
