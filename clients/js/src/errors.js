export class RpcError extends Error {
  /**
   * @param {import("./index.js").ErrorKind} kind
   * @param {string} message
   * @param {number | null} [code]
   */
  constructor(kind, message, code = null) {
    super(message);
    this.name = "RpcError";
    this.kind = kind;
    this.code = code;
  }
}

/** @param {unknown} error @param {...import("./index.js").ErrorKind} kinds */
export const isKind = (error, ...kinds) => error instanceof RpcError && kinds.includes(error.kind);

/**
 * A handler that gives `value` for a session that does not exist.
 * @template T
 * @param {T} value
 */
export const ifMissing = (value) => (/** @type {unknown} */ error) => {
  if (isKind(error, "not_found")) return value;
  throw error;
};

/**
 * Run a user's callback. What it throws is reported as uncaught, so that the other listeners are still called.
 * @param {() => void} callback
 */
export function runCallback(callback) {
  try {
    callback();
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}
