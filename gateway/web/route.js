/** What the page shows, as kept in the URL's fragment. */

/**
 * @typedef {object} Route
 * @property {string} [session]
 * @property {string} [message]
 * @property {string[]} [mark] The texts that a search matched in that message.
 * @property {string} [at] With "start", the session opens at its first message.
 * @property {string} [view]
 * @property {string} [parent] The session whose subagents the view lists.
 */

/** @returns {Route} */
export function currentRoute() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return { ...Object.fromEntries(parameters), mark: parameters.getAll("mark") };
}

/** @param {Route} route */
export function href(route) {
  const pairs = Object.entries(route).flatMap(([name, values]) => [values ?? []].flat().map((one) => [name, one]));
  return `#${new URLSearchParams(pairs)}`;
}

/** @param {Route} route */
export function go(route) {
  location.hash = href(route);
}
