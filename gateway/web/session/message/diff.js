// Changes to a file, as the lines of a unified diff.

import { h } from "../../dom.js";

const CONTEXT = 3;
const LARGEST_TABLE = 4_000_000;
const SKIPPED = "@@";

/** @param {string} text */
const linesOf = (text) => (text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : []);
/** @param {string} sign @param {string[]} lines */
const signed = (sign, lines) => lines.map((line) => sign + line);

/**
 * Keeps the longest common subsequence. If that would take too long, all lines count as changed.
 * @param {string[]} old
 * @param {string[]} now
 */
function compare(old, now) {
  const width = now.length + 1;
  let [i, j] = [0, 0];
  const lines = [];
  if (old.length * now.length <= LARGEST_TABLE) {
    const common = new Uint16Array((old.length + 1) * width);
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = now.length - 1; b >= 0; b--) {
        const at = a * width + b;
        common[at] = old[a] === now[b] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
      }
    }
    while (i < old.length && j < now.length) {
      if (old[i] === now[j]) {
        lines.push(` ${old[i++]}`);
        j++;
      } else if (common[(i + 1) * width + j] >= common[i * width + j + 1]) lines.push(`-${old[i++]}`);
      else lines.push(`+${now[j++]}`);
    }
  }
  return [...lines, ...signed("-", old.slice(i)), ...signed("+", now.slice(j))];
}

/** The changed lines, with a few of those around them. @param {string} oldText @param {string} newText */
export function diff(oldText, newText) {
  const [old, now] = [linesOf(oldText), linesOf(newText)];
  const shorter = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const lines = [
    ...signed(" ", old.slice(0, head)),
    ...compare(old.slice(head, old.length - tail), now.slice(head, now.length - tail)),
    ...signed(" ", old.slice(old.length - tail)),
  ];
  const isNearChange = (/** @type {number} */ at) =>
    lines.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some((line) => line[0] !== " ");
  return lines
    .map((line, at) => (isNearChange(at) ? line : SKIPPED))
    .filter((line, at, all) => line !== SKIPPED || all[at - 1] !== SKIPPED)
    .join("\n");
}

/** @param {string} line */
function kindOf(line) {
  if (/^(@@|\*\*\* |diff --git |(---|\+\+\+) (a\/|b\/|\/))/.test(line)) return "heading";
  return { "+": "added", "-": "removed" }[line[0]] ?? "same";
}

/** @param {string} patch */
export const diffNodes = (patch) => patch.split("\n").map((line) => h("span", { class: kindOf(line) }, `${line}\n`));

/** Such as "+3 −1". @param {string[]} patches */
export function diffCounts(patches) {
  const kinds = Map.groupBy(patches.join("\n").split("\n"), kindOf);
  return `+${kinds.get("added")?.length ?? 0} −${kinds.get("removed")?.length ?? 0}`;
}
