// The token that requests carry, and getting another from the application when the gateway refuses it.

import { RpcError } from "./errors.js";

const HEADER_VALUE = /^[^\0-\x1f\x7f]+$/;
const SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]+$/;
// The wait before each renewal. A provider's cache may give the old token for a moment longer, if its clock is behind.
const PAUSES_MS = [0, 500, 1500];
// A timer that is set for longer fires at once.
const MAX_TIMER_MS = 2 ** 31 - 1;

export class Tokens {
  /** @type {Promise<string> | null} */
  #current = null;
  #given;
  #timeoutMs;
  #closing;

  /**
   * @param {import("./index.js").ClientOptions["token"]} given
   * @param {number} timeoutMs How long a function may take.
   * @param {AbortSignal} closing
   */
  constructor(given, timeoutMs, closing) {
    this.#given = given;
    this.#timeoutMs = Math.min(timeoutMs, MAX_TIMER_MS);
    this.#closing = closing;
  }

  /** Rejects with `unauthorized` if it gets no token, and with `disconnected` if the function throws or hangs. */
  current() {
    return (this.#current ??= this.#ask().catch((error) => {
      this.#current = null;
      throw error;
    }));
  }

  /**
   * Send a request with the token, and again with a new one if that is refused. The gateway did not act on the first.
   * @param {(token: string) => Promise<Response>} send
   */
  async use(send) {
    for (const pause of typeof this.#given === "function" ? PAUSES_MS : []) {
      const used = this.current();
      const response = await send(await used);
      if (response.status !== 401) return response;
      await response.body?.cancel();
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (this.#current === used) this.#current = null; // Another request may have renewed it already.
    }
    return send(await this.current());
  }

  /**
   * For a request that cannot be sent again, and so had better start with a new token.
   * @param {(token: string) => Promise<Response>} send
   */
  async useOnce(send) {
    this.#current = null;
    return send(await this.current());
  }

  async #ask() {
    const given = this.#given;
    let token;
    try {
      token = typeof given === "function" ? await this.#callInTime(given) : given;
    } catch (error) {
      if (this.#closing.aborted) throw new RpcError("closed", "the client was closed");
      // The provider may be down for a moment, so calls wait as in any outage. This is all that shows them why.
      console.warn("sessiongate: the token function failed", error);
      throw new RpcError("disconnected", `the token function failed: ${error}`);
    }
    if (typeof token === "string" && HEADER_VALUE.test(token.trim())) return token;
    const rule = "the token must be a string that is not empty, with no line break or other control character";
    throw new RpcError("unauthorized", rule);
  }

  /**
   * Closing the client ends the wait too, so that the timer does not keep a process alive.
   * @param {() => string | Promise<string>} getToken
   */
  async #callInTime(getToken) {
    this.#closing.throwIfAborted();
    let giveUp = () => {};
    const givenUp = new Promise((_, reject) => {
      giveUp = () => reject(new Error(`it gave no token in ${this.#timeoutMs} ms`));
    });
    const timer = setTimeout(giveUp, this.#timeoutMs);
    this.#closing.addEventListener("abort", giveUp);
    try {
      return await Promise.race([givenUp, Promise.resolve().then(getToken)]);
    } finally {
      clearTimeout(timer);
      this.#closing.removeEventListener("abort", giveUp);
    }
  }
}

/** The value of the `Authorization` header. @param {string} token */
export const authorization = (token) => `Bearer ${bytesOf(token)}`;

/**
 * A subprotocol cannot hold characters such as `/` and `=`. Only a token that has one is encoded, because older
 * gateways know only the plain form.
 * @param {string} token
 */
export function subprotocol(token) {
  if (SUBPROTOCOL.test(token)) return `bearer.${token}`;
  return `bearer-base64url.${btoa(bytesOf(token)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`;
}

/**
 * The token in UTF-8, with a character for each byte, which is what headers and `btoa` take.
 * @param {string} token
 */
function bytesOf(token) {
  return Array.from(new TextEncoder().encode(token.trim()), (byte) => String.fromCharCode(byte)).join("");
}
