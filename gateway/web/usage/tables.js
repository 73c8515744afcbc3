/** The usage page's numbers, as tables. */

import { h } from "../dom.js";
import { swatch } from "./chart.js";
import { COST, whole } from "./measures.js";
import { OTHERS, amountOf, nameOf } from "./report.js";

/** @import { Child } from "../dom.js" */
/** @import { Measure } from "./measures.js" */
/** @import { Report } from "./report.js" */

/** @param {string[]} headings @param {Child[][]} rows The first cell names the row. */
function table(headings, rows) {
  const row = (/** @type {Child[]} */ [name, ...values]) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, name),
      values.map((value) => h("td", null, value)),
    );
  const head = h(
    "tr",
    null,
    headings.map((heading) => h("th", { scope: "col" }, heading)),
  );
  return h("table", null, h("thead", null, head), h("tbody", null, rows.map(row)));
}

/** @param {Report} report @param {Measure} measure */
export function modelTable({ models, series }, measure) {
  const sorted = [...models].sort((a, b) => measure.value(amountOf(b)) - measure.value(amountOf(a)));
  const rows = sorted.map((model) => {
    const name = nameOf(model.key);
    const counts = [model.replies, model.inputTokens, model.cacheReadTokens, model.outputTokens];
    const label = h("span", null, swatch(series.find((one) => one.name === name) ?? OTHERS), name);
    return [label, COST.exact(amountOf(model)), ...counts.map((count) => whole(count))];
  });
  return table(["Model", "Cost", "Replies", "Input", "Cache read", "Output"], rows);
}

/** The chart's values, the latest first. @param {Report} report @param {Measure} measure */
export function barTable({ bars, series }, measure) {
  const rows = bars
    .filter((bar) => bar.total.replies)
    .map((bar) => [bar.label, ...[bar.total, ...bar.parts].map((one) => (one.replies ? measure.exact(one) : "–"))]);
  return table(["Date", "Total", ...series.map((one) => one.name)], rows.reverse());
}
