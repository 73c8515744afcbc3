/** Stacked bars. One bar is chosen, by pointer or by keyboard, and the legend gives its values. */

import { h } from "../dom.js";

/** @import { Measure } from "./measures.js" */
/** @import { Report, Series } from "./report.js" */

const MOST_TICKS = 4;
/** How many bars each key moves by. @type {Record<string, number>} */
const KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity };

/** @param {Series} series */
export const swatch = (series) => h("span", { class: "usage-swatch", "data-colour": series.colour });

/** A round step that reaches `highest` in at most four. @param {number} highest */
function stepFor(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  return power * ([1, 2, 5].find((factor) => factor * power * 4 >= highest) ?? 10);
}

/**
 * @param {HTMLElement} element
 * @param {"height" | "bottom" | "left"} property
 * @param {number} fraction
 */
function placed(element, property, fraction) {
  element.style[property] = `${fraction * 100}%`;
  return element;
}

export class Chart {
  // A year's bars are too many to tab through and too thin to tap, so they are one control.
  #bars = h("div", { class: "usage-bars", role: "slider", tabindex: 0, "aria-valuemin": 0 });
  #grid = h("div", { class: "usage-grid", "aria-hidden": true });
  #ticks = h("div", { class: "usage-ticks", "aria-hidden": true });
  #legend = h("div", { class: "usage-legend" });
  element = h("div", null, h("div", { class: "usage-plot" }, this.#grid, this.#bars, this.#ticks), this.#legend);
  /** @type {{report: Report, measure: Measure} | null} */
  #shown = null;
  #chosen = 0;

  constructor() {
    const point = (/** @type {PointerEvent} */ event) => {
      const { left, width } = this.#bars.getBoundingClientRect();
      this.#choose(Math.floor(((event.clientX - left) / width) * this.#bars.children.length));
    };
    this.#bars.addEventListener("pointerdown", point);
    this.#bars.addEventListener("pointermove", point);
    this.#bars.addEventListener("keydown", (event) => {
      const step = KEYS[event.key];
      if (!step || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.#choose(this.#chosen + step);
    });
  }

  /** @param {Report} report @param {Measure} measure */
  draw(report, measure) {
    const { bars, series } = report;
    const chosenLabel = this.#shown?.report.bars[this.#chosen]?.label;
    this.#shown = { report, measure };
    const highest = Math.max(...bars.map((bar) => measure.value(bar.total)));
    const step = highest ? stepFor(highest) : 1;
    const steps = Math.ceil(highest / step);
    const lines = Array.from({ length: steps + 1 }, (_, at) =>
      placed(h("div", null, h("span", null, highest ? measure.short(at * step) : "")), "bottom", at / (steps || 1)),
    );
    this.#grid.replaceChildren(...lines);
    const stacks = bars.map(({ parts }) => {
      const pieces = parts.map((part, at) => {
        const value = measure.value(part);
        return value > 0 && placed(h("div", { "data-colour": series[at].colour }), "height", value / (steps * step));
      });
      return h("div", null, pieces);
    });
    this.#bars.replaceChildren(...stacks);
    this.#bars.setAttribute("aria-label", `${measure.name} by ${report.unit}`);
    this.#bars.setAttribute("aria-valuemax", String(bars.length - 1));
    const every = Math.ceil(bars.length / MOST_TICKS);
    const ticks = bars.flatMap(({ tick }, at) =>
      (bars.length - 1 - at) % every ? [] : placed(h("span", null, tick), "left", (at + 0.5) / bars.length),
    );
    this.#ticks.replaceChildren(...ticks);
    const same = bars.findIndex((bar) => bar.label === chosenLabel);
    this.#choose(same >= 0 ? same : bars.map((bar) => bar.total.replies > 0).lastIndexOf(true));
  }

  /** @param {number} wanted */
  #choose(wanted) {
    if (!this.#shown) return;
    const { report, measure } = this.#shown;
    this.#bars.children[this.#chosen]?.classList.remove("chosen");
    this.#chosen = Math.max(0, Math.min(wanted, report.bars.length - 1));
    this.#bars.children[this.#chosen].classList.add("chosen");
    const { label, parts, total } = report.bars[this.#chosen];
    const sum = total.replies ? measure.exact(total) : "no usage";
    const values = parts.map((part) => (part.replies ? measure.exact(part) : "–"));
    const entries = report.series.map((series, at) => {
      const name = h("span", { class: "clip", title: series.name }, series.name);
      return h("li", null, swatch(series), name, h("b", null, values[at]));
    });
    this.#legend.replaceChildren(h("p", null, label, h("b", null, sum)), h("ul", null, entries));
    const spoken = report.series.flatMap(({ name }, at) => (parts[at].replies ? `${name} ${values[at]}` : []));
    this.#bars.setAttribute("aria-valuenow", String(this.#chosen));
    this.#bars.setAttribute("aria-valuetext", [`${label}: ${sum}`, ...spoken].join("; "));
  }
}
