/** Days in the browser's time zone, and the stretches of them that the chart's bars stand for. */

/** @typedef {"day" | "week" | "month" | "year"} Unit */
/** @typedef {{days: string[], label: string, tick: string}} Span */

/** @param {Date} date @param {number} days */
export const addDays = (date, days) => new Date(date.getFullYear(), date.getMonth(), date.getDate() + days);

/** The date of a key such as "2026-03-01". Without the time, it would be read as UTC. @param {string} key */
export const startOfDay = (key) => new Date(`${key}T00:00`);

/** @param {Date} date */
const dayOf = (date) =>
  [date.getFullYear(), date.getMonth() + 1, date.getDate()].map((part) => String(part).padStart(2, "0")).join("-");

/** The browser's zone by its name, and today's offset for a gateway that does not know that name. */
export function timeZones() {
  const east = -new Date().getTimezoneOffset();
  const clock = new Date(Math.abs(east) * 60_000).toISOString().slice(11, 16);
  return { name: new Intl.DateTimeFormat().resolvedOptions().timeZone, offset: (east < 0 ? "-" : "+") + clock };
}

/** @type {Record<Unit, [label: Intl.DateTimeFormatOptions, tick: Intl.DateTimeFormatOptions]>} */
const FORMATS = {
  day: [
    { weekday: "short", day: "numeric", month: "short", year: "numeric" },
    { day: "numeric", month: "short" },
  ],
  week: [
    { day: "numeric", month: "short", year: "numeric" },
    { day: "numeric", month: "short" },
  ],
  month: [
    { month: "long", year: "numeric" },
    { month: "short", year: "numeric" },
  ],
  year: [{ year: "numeric" }, { year: "numeric" }],
};

/** @type {Record<Exclude<Unit, "year">, (date: Date) => boolean>} */
const BEGINS = { day: () => true, week: (date) => date.getDay() === 1, month: (date) => date.getDate() === 1 };

/**
 * Cut the time from `first` to `last` into fewer than a hundred spans.
 * @param {Date} first
 * @param {Date} last
 * @param {string[]} used The days that have usage.
 * @returns {{unit: Unit, spans: Span[]}}
 */
export function divide(first, last, used) {
  const days = (last.getTime() - first.getTime()) / 86_400_000;
  const unit = days < 92 ? "day" : days < 400 ? "week" : days < 2000 ? "month" : "year";
  /** @type {string[][]} */
  const groups = [];
  if (unit === "year") {
    // One reply with a wrong clock can lie centuries away, so years without usage are left out.
    const years = new Set(used.map((day) => day.slice(0, 4)).sort());
    for (const year of years) groups.push(used.filter((day) => day.startsWith(year)));
  } else {
    for (let date = first; date <= last; date = addDays(date, 1)) {
      if (!groups.length || BEGINS[unit](date)) groups.push([]);
      groups[groups.length - 1].push(dayOf(date));
    }
  }
  const [label, tick] = FORMATS[unit].map((options) => new Intl.DateTimeFormat(undefined, options));
  const spans = groups.map((days) => {
    const [from, to] = [startOfDay(days[0]), startOfDay(days[days.length - 1])];
    return { days, label: unit === "week" ? label.formatRange(from, to) : label.format(from), tick: tick.format(from) };
  });
  return { unit, spans };
}
