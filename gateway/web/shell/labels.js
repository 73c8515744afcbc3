/** How sessions, workspaces and times are named on the page. */

/** @param {{title: string | null, blank?: boolean}} session */
export function titleOf(session) {
  return session.title?.trim() || (session.blank ? "New session" : "Untitled");
}

/**
 * The same text for every spelling of a folder. In summaries, those of a Windows folder differ only in case.
 * @param {string | null | undefined} cwd
 */
export function workspaceOf(cwd) {
  return cwd && /^([A-Z]:\\|\\\\)/.test(cwd) ? cwd.toLowerCase() : (cwd ?? "");
}

/**
 * The last part of a workspace's path, or as many parts as it takes to tell it from the others.
 * @param {string} cwd
 * @param {string[]} all
 */
export function workspaceName(cwd, all) {
  const tail = (/** @type {string} */ path, /** @type {number} */ parts) =>
    path.split(/[\\/]/).filter(Boolean).slice(-parts).join("/");
  for (let parts = 1; parts <= 3; parts++) {
    const name = tail(cwd, parts);
    if (name && !all.some((other) => other !== cwd && tail(other, parts) === name)) return name;
  }
  return cwd;
}

/** @param {number} time */
export function dateOf(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
