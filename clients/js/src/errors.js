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
 * Run a user's callback. What it throws is reported as uncaught, and the other listeners still hear.
 * @param {() => void} callback
 */
export function tell(callback) {
  try {
    callback();
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}
