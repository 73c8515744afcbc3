/** What the page shows, as kept in the URL's fragment. */

/** @typedef {{session?: string, message?: string, view?: string}} Route */

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Route} route */
export function href(route) {
  return `#${new URLSearchParams(route)}`;
}

/** @param {Route} route */
export function go(route) {
  location.hash = href(route);
}
