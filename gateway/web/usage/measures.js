/** What the chart can show, and how its numbers are written. */

/** @import { Amount } from "./report.js" */

/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {(amount: Amount) => number} value
 * @property {(amount: Amount) => string} exact
 * @property {(value: number) => string} short For an axis.
 */

const DOLLARS = /** @type {const} */ ({ style: "currency", currency: "USD" });
const SHORT = /** @type {const} */ ({ notation: "compact", maximumSignificantDigits: 3 });
const dollars = new Intl.NumberFormat(undefined, DOLLARS).format;
export const whole = new Intl.NumberFormat().format;

/** An unknown cost is never written as zero, and neither is a small one. @param {Amount} amount */
function cost({ cost, replies, unpriced }) {
  if (unpriced && unpriced >= replies) return "unknown";
  const known = cost > 0 && cost < 0.005 ? `< ${dollars(0.01)}` : dollars(cost);
  return unpriced ? `${known} + unknown` : known;
}

/** @type {Measure} */
export const TOKENS = {
  name: "Tokens",
  value: (amount) => amount.tokens,
  exact: (amount) => whole(amount.tokens),
  short: new Intl.NumberFormat(undefined, SHORT).format,
};

/** @type {Measure} */
export const COST = {
  name: "Cost",
  value: (amount) => amount.cost,
  exact: cost,
  short: new Intl.NumberFormat(undefined, { ...DOLLARS, ...SHORT }).format,
};
