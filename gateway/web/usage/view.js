/** The usage page. */

import { button } from "../controls.js";
import { h } from "../dom.js";
import { Chart } from "./chart.js";
import { COST, TOKENS, whole } from "./measures.js";
import { amountOf, loadReport } from "./report.js";
import { barTable, modelTable } from "./tables.js";

/** @import { Client } from "/client/index.js" */
/** @import { Report } from "./report.js" */

const PERIODS = [...[7, 30, 90, 365].map((days) => [days, `Last ${days} days`]), [0, "All time"]];
const MEASURES = [TOKENS, COST];
const LEAST_WAIT_MS = 2000;
const WAIT_PER_LOAD = 5; // A report reads many replies, so the page waits this many times as long as the last one took.
const MODELS_NAMED = 3;

/** These outlive the page, so that it is as it was left. */
const choices = { period: "30", measure: "0" };

/**
 * @param {Client} client
 * @param {HTMLElement} root
 * @returns {import("../shell/shelves.js").Follower}
 */
export function showUsage(client, root) {
  const view = new UsageView(client);
  root.append(view.element);
  void view.reload();
  return view;
}

class UsageView {
  #client;
  #period = select("Period", "period", PERIODS, () => {
    this.#body.setAttribute("aria-busy", "true"); // It shows the earlier period until the new one has loaded.
    void this.reload();
  });
  #measure = select(
    "Show",
    "measure",
    MEASURES.map(({ name }, at) => [at, name]),
    () => this.#draw(),
  );
  #status = h("p", { class: "usage-status", role: "status" }, "Adding up your usage…");
  #retry = button("Try again", () => this.reload());
  #totals = h("dl", { class: "usage-totals" });
  #chart = new Chart();
  #chartTitle = h("h2");
  #models = scroller("Usage by model");
  #bars = scroller("The chart's values");
  #footnote = h("p", { class: "usage-footnote" });
  #body = h(
    "div",
    { hidden: true },
    [this.#totals, this.#chartTitle, this.#chart.element],
    h("details", null, h("summary", null, "Show as a table"), this.#bars),
    [h("h2", null, "By model"), this.#models, this.#footnote],
  );
  element = h("div", { class: "usage" }, h("div", { class: "usage-choices" }, this.#period, this.#measure), [
    this.#status,
    this.#retry,
    this.#body,
  ]);
  /** @type {Report | null} */
  #report = null;
  /** Counts the loads, so that a slow one cannot replace a later one. */
  #loads = 0;
  #loading = false;
  #stale = false;
  #waitMs = LEAST_WAIT_MS;
  #timer = 0;

  /** @param {Client} client */
  constructor(client) {
    this.#client = client;
    this.#retry.hidden = true;
  }

  async reload() {
    const [load, started] = [++this.#loads, performance.now()];
    clearTimeout(this.#timer);
    [this.#timer, this.#stale, this.#loading] = [0, false, true];
    const outcome = await loadReport(this.#client, Number(choices.period)).catch((error) => new Error(error.message));
    if (load !== this.#loads) return;
    this.#loading = false;
    this.#waitMs = Math.max(LEAST_WAIT_MS, WAIT_PER_LOAD * Math.min(performance.now() - started, 10_000));
    this.#show(outcome);
    if (this.#stale || this.#report?.pending) this.changed();
  }

  /** A busy agent changes its session many times a second, so changes are gathered into one reload. */
  changed() {
    this.#stale = true;
    if (this.#loading || this.#timer) return;
    this.#timer = window.setTimeout(() => {
      this.#timer = 0;
      if (document.hidden) this.changed();
      else void this.reload();
    }, this.#waitMs);
  }

  removed() {
    this.changed();
  }

  close() {
    this.#loads++;
    clearTimeout(this.#timer);
  }

  /** @param {Report | Error} outcome */
  #show(outcome) {
    const failed = outcome instanceof Error;
    const report = failed ? null : outcome;
    const status = failed ? `Usage could not be loaded: ${outcome.message}` : caveats(outcome).join(" ");
    if (this.#status.textContent !== status) this.#status.textContent = status;
    if (!failed && document.activeElement === this.#retry) this.#period.focus();
    this.#retry.hidden = !failed;
    this.#body.removeAttribute("aria-busy");
    this.#body.hidden = !report?.total.replies;
    if (JSON.stringify(report) === JSON.stringify(this.#report)) return; // A redraw would drop selected text.
    this.#report = report;
    this.#draw();
  }

  #draw() {
    const [report, measure] = [this.#report, MEASURES[Number(choices.measure)]];
    if (!report?.total.replies) return;
    const total = amountOf(report.total);
    const totals = { Tokens: TOKENS.exact(total), "Estimated cost": COST.exact(total), Replies: whole(total.replies) };
    this.#totals.replaceChildren(
      ...Object.entries(totals).map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
    );
    const charted = measure === COST && total.unpriced ? "Known cost" : measure.name;
    this.#chartTitle.textContent = `${charted} by ${report.unit}`;
    this.#chart.draw(report, measure);
    this.#bars.replaceChildren(barTable(report, measure));
    this.#models.replaceChildren(modelTable(report, measure));
    this.#footnote.textContent =
      "Tokens are input and output. Input includes the cache, and output includes reasoning. Costs are estimates at " +
      `the makers' list prices, whatever plan you pay for. Days are those of the time zone ${report.timeZone}.`;
  }
}

/** What the numbers leave out. @param {Report} report */
function caveats({ total, models, pending }) {
  const sentences = [];
  if (pending) {
    const sessions = pending === 1 ? "1 session is" : `${whole(pending)} sessions are`;
    sentences.push(`${sessions} still being indexed, so some usage may be missing.`);
  } else if (!total.replies) {
    sentences.push(
      choices.period === "0"
        ? "No usage yet. It shows here once a reply, written here or imported, says how many tokens it used."
        : "No usage was recorded in this period. Choose All time to see any from before it.",
    );
  }
  const unpriced = models.filter((model) => model.unpricedReplies);
  if (unpriced.length) {
    const names = unpriced.slice(0, MODELS_NAMED).map(({ key }) => key ?? "replies that name no model");
    if (unpriced.length > names.length) names.push(`${whole(unpriced.length - names.length)} more`);
    const replies = total.unpricedReplies === 1 ? "1 reply" : `${whole(total.unpricedReplies)} replies`;
    sentences.push(`The cost leaves out ${replies}: no price is known for ${new Intl.ListFormat("en").format(names)}.`);
  }
  return sentences;
}

/**
 * @param {string} label
 * @param {keyof typeof choices} choice
 * @param {(string | number)[][]} options Each is a value and its name.
 * @param {() => unknown} onChange
 */
function select(label, choice, options, onChange) {
  const element = h("select", { class: "field", "aria-label": label });
  element.append(...options.map(([value, name]) => h("option", { value }, name)));
  element.value = choices[choice];
  element.addEventListener("change", () => {
    choices[choice] = element.value;
    onChange();
  });
  return element;
}

/** A wide table scrolls sideways, which takes focus to do by keyboard. @param {string} label */
function scroller(label) {
  return h("div", { class: "usage-table", role: "region", "aria-label": label, tabindex: 0 });
}
