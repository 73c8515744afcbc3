// A WebSocket that reconnects when it closes or goes silent.

import { RpcError } from "./errors.js";
import { backOff } from "./policy.js";
import { authorization, subprotocol, Tokens } from "./tokens.js";

const PROBE = '{"jsonrpc":"2.0","id":"probe","method":"gateway.status"}';
/** How many periods of `heartbeatMs` a token function may take. */
const TOKEN_HEARTBEATS = 3;
/** What the gateway says of a JWT whose time is up, and the message of the error that this becomes. */
export const EXPIRED = "the token has expired";

/**
 * @typedef {object} Listener
 * @property {() => void} opened
 * @property {(message: any) => void} received
 * @property {(answeredAll: boolean) => void} lost With `answeredAll`, the gateway began no call that it left unanswered.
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
  #tokens;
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
    checkOwner(options);
    this.#options = options;
    this.#listener = listener;
    this.#probeTimeoutMs = this.#heartbeatMs = options.heartbeatMs ?? 10_000;
    this.#tokens = new Tokens(options.token, TOKEN_HEARTBEATS * this.#heartbeatMs, this.#closing.signal);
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
    /** @param {string} token */
    const send = (token) => fetch(this.#urlOf(path), { ...init, headers: { ...init?.headers, Authorization: authorization(token) } });
    const isStream = init?.body instanceof ReadableStream || Symbol.asyncIterator in Object(init?.body);
    return isStream ? this.#tokens.useOnce(send) : this.#tokens.use(send);
  }

  close() {
    this.#closing.abort();
    this.#closeSocket();
  }

  /** @param {string} path */
  #urlOf(path) {
    const url = new URL(path, this.#base);
    if (this.#options.owner != null) url.searchParams.set("owner", this.#options.owner);
    return url;
  }

  async #connect() {
    let token;
    try {
      token = await this.#tokens.current();
    } catch (error) {
      const refusal = asRefusal(error);
      if (!refusal && !this.#closing.signal.aborted) this.#listener.lost(true);
      return this.#connectLater(refusal);
    }
    /** @type {any} */
    // @ts-ignore: `ws` ships no types, and browsers never load it.
    const Socket = this.#options.WebSocket ?? globalThis.WebSocket ?? (await import("ws")).default;
    if (this.#closing.signal.aborted) return;
    const url = this.#urlOf("rpc").href.replace(/^http/, "ws");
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
    socket.onerror = () => socket === this.#socket && this.#reconnect();
    socket.onclose = ({ reason }) => socket === this.#socket && this.#reconnect(reason === EXPIRED);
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

  async #reconnect(answeredAll = false) {
    this.#closeSocket();
    this.#listener.lost(answeredAll);
    this.#connectLater(await this.#findRefusal());
  }

  /** @param {RpcError | null} refusal */
  #connectLater(refusal) {
    if (this.#closing.signal.aborted) return;
    if (refusal) this.#listener.refused(refusal);
    else this.#timer = setTimeout(() => this.#connect(), backOff(this.#failures++));
  }

  /** A browser does not say why a handshake failed, so ask over HTTP. That also renews a token that has expired. */
  async #findRefusal() {
    if (this.#closing.signal.aborted) return null;
    try {
      const response = await this.fetch("rpc", { method: "POST", body: PROBE, signal: AbortSignal.timeout(this.#heartbeatMs) });
      if (!response.ok) return asRefusal(await httpError(response));
      await response.body?.cancel();
      return null;
    } catch (error) {
      return asRefusal(error);
    }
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
 * A login that found nobody gives undefined, which must not open the sessions that have no owner.
 * @param {import("./index.js").ClientOptions} options
 */
function checkOwner(options) {
  const { owner } = options;
  if (!("owner" in options) || owner === null || (typeof owner === "string" && owner)) return;
  const given = owner === "" ? "empty" : typeof owner;
  throw new TypeError(`owner must be the \`sub\` of a user's token, or null for no owner, but it is ${given}`);
}

/**
 * The error, if trying again would not help. A gateway that cannot be reached is a reason to retry.
 * @param {unknown} error
 */
function asRefusal(error) {
  return error instanceof RpcError && (error.kind === "unauthorized" || error.kind === "forbidden") ? error : null;
}

/** @param {Response} response One that is not a success. */
export async function httpError(response) {
  const { status } = response;
  const text = (await response.text().catch(() => "")).trim();
  if (status === 401) return new RpcError("unauthorized", text === EXPIRED ? text : "the gateway refused the token");
  try {
    const { kind, message } = JSON.parse(text).error;
    if (kind) return new RpcError(kind, message);
  } catch {
    // The checks of Host and Origin answer in plain text, and a proxy may answer in any way.
  }
  if (status === 403) return new RpcError("unauthorized", text);
  return new RpcError(status === 413 ? "too_large" : "internal", `the gateway answered HTTP ${status}`);
}
