// A WebSocket that reconnects when it closes or goes silent.

import { RpcError } from "./errors.js";
import { backOff } from "./policy.js";

const PROBE = '{"jsonrpc":"2.0","id":"probe","method":"gateway.status"}';
const SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[^\0-\x1f\x7f]+$/;
/** What the gateway says of a JWT whose time is up, and the message of the error that this becomes. */
export const EXPIRED = "the token has expired";

/**
 * @typedef {object} Listener
 * @property {() => void} opened
 * @property {(message: any) => void} received
 * @property {() => void} lost
 * @property {(error: RpcError) => void} refused Trying again would not help.
 */

export class Connection {
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #closing = new AbortController();
  #failures = 0;
  #sawTraffic = false;
  #probeTimeoutMs;
  #heartbeatMs;
  #base;
  #options;
  #listener;

  /**
   * @param {import("./index.js").ClientOptions} options
   * @param {Listener} listener
   */
  constructor(options, listener) {
    const address = String(options.url).replace(/^ws/, "http");
    if (!/^https?:\/\//i.test(address)) throw new TypeError("url must start with http:// or https://");
    this.#base = new URL(address);
    this.#base.pathname = this.#base.pathname.replace(/(\/rpc)?\/*$/, "/");
    this.#options = options;
    this.#listener = listener;
    this.#probeTimeoutMs = this.#heartbeatMs = options.heartbeatMs ?? 10_000;
    queueMicrotask(() => this.#connect());
  }

  /** @param {string} text */
  send(text) {
    this.#socket?.send(text);
  }

  /**
   * @param {string} path
   * @param {RequestInit} [init]
   */
  fetch(path, init) {
    const headers = { ...init?.headers, Authorization: authorization(this.#options.token) };
    return fetch(new URL(path, this.#base), { ...init, headers });
  }

  close() {
    this.#closing.abort();
    this.#closeSocket();
  }

  async #connect() {
    const { token } = this.#options;
    if (typeof token !== "string" || !HEADER_VALUE.test(token.trim())) {
      const rule = "the token must be a string that is not empty, with no line break or other control character";
      return this.#listener.refused(new RpcError("unauthorized", rule));
    }
    /** @type {any} */
    // @ts-ignore: `ws` ships no types, and browsers never load it.
    const Socket = this.#options.WebSocket ?? globalThis.WebSocket ?? (await import("ws")).default;
    if (this.#closing.signal.aborted) return;
    const url = new URL("rpc", this.#base).href.replace(/^http/, "ws");
    /** @type {WebSocket} */
    let socket;
    try {
      // The last argument lifts the limit that `ws` puts on replies. Browsers ignore it.
      socket = this.#socket = new Socket(url, ["sessiongate", subprotocol(token)], { maxPayload: 0 });
    } catch (error) {
      return this.#listener.refused(new RpcError("closed", `cannot open a WebSocket to ${url}: ${error}`));
    }
    socket.onopen = () => {
      this.#sawTraffic = true;
      this.#listener.opened();
    };
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      this.#sawTraffic = true;
      this.#failures = 0;
      if (message.id === "probe") this.#probeTimeoutMs = this.#heartbeatMs;
      else this.#listener.received(message);
    };
    socket.onerror = socket.onclose = () => socket === this.#socket && this.#reconnect();
    this.#sawTraffic = false;
    this.#watch(socket, false);
  }

  /**
   * A sleeping laptop or a lost route does not close the socket, so we send a probe when it has been silent.
   * @param {WebSocket} socket
   * @param {boolean} probed
   */
  #watch(socket, probed) {
    const unsent = socket.bufferedAmount;
    this.#timer = setTimeout(() => {
      const alive = this.#sawTraffic || socket.bufferedAmount < unsent;
      this.#sawTraffic = false;
      if (!alive && (probed || socket.readyState !== socket.OPEN)) {
        // A huge reply on a slow link looks like silence too, so the next probe is given longer.
        if (probed) this.#probeTimeoutMs *= 2;
        return this.#reconnect();
      }
      if (!alive) socket.send(PROBE);
      this.#watch(socket, !alive);
    }, probed ? this.#probeTimeoutMs : this.#heartbeatMs);
  }

  async #reconnect() {
    this.#closeSocket();
    this.#listener.lost();
    const refusal = await this.#findAuthError();
    if (this.#closing.signal.aborted) return;
    if (refusal) this.#listener.refused(refusal);
    else this.#timer = setTimeout(() => this.#connect(), backOff(this.#failures++));
  }

  /** A browser does not say why a handshake failed, so ask over HTTP. */
  async #findAuthError() {
    if (this.#closing.signal.aborted) return null;
    try {
      const response = await this.fetch("rpc", { method: "POST", body: PROBE, signal: AbortSignal.timeout(this.#heartbeatMs) });
      if (!response.ok) return await authError(response);
      await response.body?.cancel();
    } catch {
      // The gateway is unreachable, which is a reason to retry and not a refusal.
    }
    return null;
  }

  #closeSocket() {
    clearTimeout(this.#timer);
    /** @type {(WebSocket & {terminate?(): void}) | null} */
    const socket = this.#socket;
    this.#socket = null;
    if (!socket) return;
    socket.onopen = socket.onmessage = null;
    // Under Node, a normal close would wait half a minute for a dead peer.
    if (socket.terminate) socket.terminate();
    else socket.close();
  }
}

/**
 * The token in UTF-8, with a character for each byte, which is what headers and `btoa` take.
 * @param {string} token
 */
function bytesOf(token) {
  return Array.from(new TextEncoder().encode(token.trim()), (byte) => String.fromCharCode(byte)).join("");
}

/** The value of the `Authorization` header. @param {string} token */
export const authorization = (token) => `Bearer ${bytesOf(token)}`;

/**
 * A subprotocol cannot hold characters such as `/` and `=`. Only a token that has one is encoded, because older
 * gateways know only the plain form.
 * @param {string} token
 */
function subprotocol(token) {
  if (SUBPROTOCOL.test(token)) return `bearer.${token}`;
  return `bearer-base64url.${btoa(bytesOf(token)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`;
}

/** @param {Response} response */
async function authError(response) {
  if (response.status !== 401 && response.status !== 403) return null;
  const cause = (await response.text().catch(() => "")).trim();
  const isTelling = response.status === 403 || cause === EXPIRED;
  return new RpcError("unauthorized", isTelling ? cause : "the gateway refused the token");
}

/** @param {Response} response One that is not a success, from a route other than `/rpc`. */
export async function httpError(response) {
  const refusal = await authError(response);
  if (refusal) return refusal;
  const { error } = await response.json().catch(() => ({}));
  const kind = error?.kind ?? (response.status === 413 ? "too_large" : "internal");
  return new RpcError(kind, error?.message ?? `the gateway answered HTTP ${response.status}`);
}
