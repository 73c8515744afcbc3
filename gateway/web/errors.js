/** Reading what was thrown. */

/** @param {unknown} error @param {string} kind One of the gateway's or the client's. */
export const isKind = (error, kind) => error instanceof Error && "kind" in error && error.kind === kind;

/** @param {unknown} error */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));
