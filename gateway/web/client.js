/**
 * The page's client. A program wants its writes to wait for the connection, but a person who clicks Delete wants it
 * done now or not at all.
 */

import { httpError } from "/client/connection.js";
import { authorization } from "/client/tokens.js";
import { Client, RpcError } from "/client/index.js";
import { READ_ONLY } from "/client/methods.js";
import { toast } from "./toasts.js";

const PING_TIMEOUT_MS = 4000;
const PING = { sessionId: `ping-${Math.random()}` };

const unreachable = () => new RpcError("disconnected", "The gateway cannot be reached, so nothing was changed.");

export class PageClient extends Client {
  #token;
  /** The ping that calls are waiting for. @type {Promise<boolean> | null} */
  #ping = null;
  #unansweredWrites = 0;

  /** @param {string} token */
  constructor(token) {
    super({ url: location.origin, token });
    this.#token = token;
    // A write that cannot be repeated fails at once with its own error. The timer counts the rest after that.
    this.onState((state) => state === "reconnecting" && setTimeout(() => this.#tellOfUnansweredWrites()));
  }

  /**
   * A write is refused unless the gateway answers now. A read waits for the connection.
   * @type {Client["call"]}
   */
  async call(method, ...params) {
    if (READ_ONLY.has(method)) {
      if (this.#ping) await this.#ping; // It must not overtake a write that is waiting there.
      return super.call(method, ...params);
    }
    const isReachable = this.state !== "reconnecting" && (await (this.#ping ??= this.#isAnswering()));
    if (!isReachable) throw this.error ?? unreachable();
    this.#unansweredWrites++;
    return super.call(method, ...params).finally(() => this.#unansweredWrites--);
  }

  /**
   * Like `upload`. It uses XMLHttpRequest, because `fetch` does not tell how much has been sent.
   * @param {Blob} file
   * @param {{signal?: AbortSignal, onProgress?: (fraction: number) => void}} [options]
   * @returns {Promise<string>}
   */
  async uploadWithProgress(file, { signal, onProgress } = {}) {
    signal?.throwIfAborted();
    if (this.error || this.state === "reconnecting") throw this.error ?? unreachable();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open("POST", "/blobs");
    request.setRequestHeader("Authorization", authorization(this.#token));
    request.upload.onprogress = ({ loaded, total }) => total && onProgress?.(loaded / total);
    signal?.addEventListener("abort", abort);
    await new Promise((resolve) => {
      request.onloadend = resolve;
      request.send(file);
    });
    signal?.removeEventListener("abort", abort);
    signal?.throwIfAborted();
    if (!request.status) throw unreachable();
    const response = new Response(request.responseText, { status: request.status });
    if (!response.ok) throw await httpError(response);
    return (await response.json()).url;
  }

  /**
   * A socket whose network has gone looks open for a while, and a write that is put in it cannot be taken back.
   * @returns {Promise<boolean>}
   */
  async #isAnswering() {
    const answered = await new Promise((resolve) => {
      setTimeout(resolve, PING_TIMEOUT_MS, false);
      // Ending a subscription that does not exist touches no store, so even a busy gateway answers it at once.
      super.call("session.unsubscribe", PING).then(
        () => resolve(true),
        (error) => resolve(error.code !== null),
      );
    });
    this.#ping = null;
    return answered;
  }

  #tellOfUnansweredWrites() {
    if (!this.#unansweredWrites || this.error) return;
    toast("The connection was lost before your last change was confirmed. It is sent again when the gateway is back.");
  }
}
