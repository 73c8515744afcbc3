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
