/** Line icons on a 24-unit grid. */

const PATHS = {
  archive: "M3 5h18v4H3zM5 9v10h14V9M10 13h4",
  "arrow-down": "M12 5v14M6 13l6 6 6-6",
  "arrow-up": "M12 19V5M6 11l6-6 6 6",
  attach: "M17 7.5V16a5 5 0 0 1-10 0V6.5a3.25 3.25 0 0 1 6.5 0V16a1.5 1.5 0 0 1-3 0V8",
  chart: "M4 20h16M7 16v-5M12 16V5M17 16V8",
  chat: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-7l-5 4v-4a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3zM8 9h8M8 12.5h5",
  check: "M5 13l4.5 4.5L19 7",
  "chevron-left": "M14.5 6l-6 6 6 6",
  "chevron-right": "M9.5 6l6 6-6 6",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  download: "M12 4v11M7 10.5l5 5 5-5M5 20h14",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  filter: "M4 7h16M7 12h10M10 17h4",
  folder: "M3 6h6l2 2.5h10V19H3z",
  fork: "M12 21v-7L6 8V3M12 14l6-6V3M3.5 5.5L6 3l2.5 2.5M15.5 5.5L18 3l2.5 2.5",
  menu: "M4 7h16M4 12h16M4 17h16",
  more: "M4.5 12a.8.8 0 1 0 0-.01M11.2 12a.8.8 0 1 0 0-.01M17.9 12a.8.8 0 1 0 0-.01",
  pin: "M8 4h8M9.5 4v6L6 15h12l-3.5-5V4M12 15v6",
  plus: "M12 5v14M5 12h14",
  retry: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 4v4.5h-4.5",
  search: "M4 10.5a6.5 6.5 0 1 0 0-.01M15.5 15.5L20 20",
  stop: "M7 7h10v10H7z",
  theme: "M10.5 4a8 8 0 1 0 9.5 9.5A7 7 0 0 1 10.5 4z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.01",
};
const SVG = "http://www.w3.org/2000/svg";

/** @typedef {keyof typeof PATHS} IconName */

/**
 * A decorative icon. The control that holds it carries the label.
 * @param {IconName} name
 */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
