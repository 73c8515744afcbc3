/** Asks the gateway for a period's usage, and arranges it as bars with a part for each model. */

import { addDays, startOfDay, divide, timeZones } from "./calendar.js";

/** @import { Client } from "/client/index.js" */
/** @import { ModelUsage, UsageGroup, UsageTotal } from "/client/types.js" */

/** @typedef {{tokens: number, cost: number, replies: number, unpriced: number}} Amount */
/** @typedef {{name: string, colour: string}} Series */
/** @typedef {{label: string, tick: string, parts: Amount[], total: Amount}} Bar A part for each series. */
/** @typedef {Awaited<ReturnType<typeof loadReport>>} Report */

const COLOURS = 6;
export const OTHERS = { name: "Other models", colour: "other" };

/** @param {string | null} model */
export const nameOf = (model) => model ?? "No model named";

/** @param {UsageTotal} usage @returns {Amount} */
export const amountOf = (usage) => ({
  tokens: usage.inputTokens + usage.outputTokens,
  cost: usage.knownCost,
  replies: usage.replies,
  unpriced: usage.unpricedReplies,
});

/** @param {(field: keyof Amount) => number} value @returns {Amount} */
const amount = (value) => ({
  tokens: value("tokens"),
  cost: value("cost"),
  replies: value("replies"),
  unpriced: value("unpriced"),
});

/** @param {Amount[]} amounts */
const sum = (amounts) => amount((field) => amounts.reduce((total, one) => total + one[field], 0));

/**
 * @param {Client} client
 * @param {number} days How many, up to today. With 0, all of time.
 */
export async function loadReport(client, days) {
  const today = addDays(new Date(), 0);
  const start = days ? addDays(today, 1 - days) : null;
  const period = start ? { after: start.getTime(), before: addDays(today, 1).getTime() } : {};
  const zones = timeZones();
  let timeZone = zones.name;

  /** @param {"day" | "model"} by */
  async function ask(by) {
    const params = { ...period, by, withModels: by === "day", timeZone, limit: 1000 };
    const report = await client.call("gateway.usage", params);
    for (let cursor = report.nextCursor; cursor;) {
      const page = await client.call("gateway.usage", { ...params, cursor });
      report.items.push(...page.items);
      cursor = page.nextCursor;
    }
    return report;
  }

  const {
    items: models,
    total,
    pending,
  } = await ask("model").catch((error) => {
    if (error?.kind !== "invalid_params") throw error;
    timeZone = zones.offset;
    return ask("model");
  });
  const named = largest(models, total);
  const series = named.map((model, at) => ({ name: nameOf(model.key), colour: String(at + 1) }));
  if (named.length < models.length) series.push(OTHERS);
  /** @param {ModelUsage} usage */
  const seriesOf = ({ model }) => series[named.findIndex(({ key }) => key === model)] ?? OTHERS;

  const byDay = new Map((await ask("day")).items.map((day) => [`${day.key}`, day.models ?? []]));
  const used = [...byDay.keys()].sort();
  const dates = [addDays(today, -6), today, ...used.map(startOfDay)].sort((a, b) => a.getTime() - b.getTime());
  const { unit, spans } = divide(start ?? dates[0], dates[dates.length - 1], used);
  /** @type {Bar[]} */
  const bars = spans.map(({ days, label, tick }) => {
    const usages = Map.groupBy(
      days.flatMap((day) => byDay.get(day) ?? []),
      seriesOf,
    );
    const parts = series.map((one) => sum((usages.get(one) ?? []).map(amountOf)));
    return { label, tick, parts, total: sum(parts) };
  });
  return { models, total, pending, timeZone, unit, bars, series };
}

/**
 * The models that get a colour. Both measures count, so that the colours stay when the measure changes.
 * @param {UsageGroup[]} models
 * @param {UsageTotal} total
 */
function largest(models, total) {
  const whole = amountOf(total);
  const share = (/** @type {UsageGroup} */ model) =>
    Math.max(amountOf(model).tokens / (whole.tokens || 1), model.knownCost / (whole.cost || 1));
  return [...models].sort((a, b) => share(b) - share(a)).slice(0, COLOURS);
}
