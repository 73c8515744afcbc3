// The SDK's ChatTransport. Whoever answers, the reply is read from the session, so every tab sees the same.

import { ifMissing, RpcError } from "../errors.js";
import { askToAnswer, askToContinue, askToStore, callRoute } from "./call-route.js";
import { follow } from "./follow.js";
import { inlined, isInjected, mapBlocks, readMessages } from "./history.js";
import { latestEvent, peek, waitingTurn } from "./log.js";
import { toUIMessages } from "./messages.js";
import { notesOf } from "./parts.js";
import { answerAgain, sendApprovals, sendPrompt } from "./prompting.js";

/**
 * @typedef {import("./messages.js").UIMessage} UIMessage
 * @typedef {import("ai").ChatRequestOptions & {chatId: string, abortSignal?: AbortSignal}} Request
 * @typedef {import("./follow.js").Following & {routeFailed?: Promise<unknown>}} Started
 * @typedef {{turn: number, seq: number, state: "unfinished" | "needs approval" | "ended"}} Shown
 */

export class GatewayTransport {
  resumeStreamIsReplay = true;
  /** @type {Map<string, Shown>} How far each chat has been loaded or streamed. */
  #shown = new Map();
  /** @type {Map<string, Request>} */
  #latestResume = new Map();
  #client;
  #options;

  /**
   * @param {import("../index.js").Client} client
   * @param {import("./index.js").TransportOptions} [options]
   */
  constructor(client, options = {}) {
    this.#client = client;
    this.#options = options;
  }

  /**
   * @param {string} sessionId
   * @param {import("./index.js").LoadOptions} [options]
   */
  async load(sessionId, { before, limit = 100 } = {}) {
    const state = await peek(this.#client, sessionId).catch(ifMissing(null));
    if (!state?.turn) return [];
    const { turn, seq, session, projections } = state;
    const stored = await readMessages(this.#client, sessionId, { limit, before, asOfSeq: seq });
    if (before === undefined)
      this.#shown.set(sessionId, { turn, seq, state: session.running ? "unfinished" : "ended" });
    const oldReply = new Set(/** @type {string[] | null} */ (projections.oldReply));
    const said = stored.filter((message) => !isInjected(message) && !oldReply.has(message.id));
    // A link that the chat itself sent comes back as it was.
    return toUIMessages(await mapBlocks(said, (block) => (notesOf(block) ? block : inlined(this.#client, block))));
  }

  /** @param {string} sessionId */
  async stop(sessionId) {
    await this.#client.call("session.stop", { sessionId }).catch(ifMissing(null));
  }

  /** @param {Request & {trigger: string, messageId?: string, messages: UIMessage[]}} request */
  async sendMessages(request) {
    const { abortSignal } = request;
    abortSignal?.throwIfAborted();
    const stream = this.#start(request).then((started) => this.#stream(started, request));
    // In an outage, Stop must not wait for the gateway. The turn is stopped once it has started.
    return new Promise((resolve, reject) => {
      abortSignal?.addEventListener("abort", () => reject(abortSignal.reason));
      stream.then(resolve, reject);
    });
  }

  /** @param {Request} request */
  async reconnectToStream(request) {
    const sessionId = request.chatId;
    this.#latestResume.set(sessionId, request);
    const state = await peek(this.#client, sessionId).catch(ifMissing(null));
    const shown = this.#shown.get(sessionId);
    // A turn that has ended since the chat was loaded still has to be shown.
    const isBehind = shown && shown.state !== "ended" && shown.turn === state?.turn;
    if (!state || !(state.session.running || isBehind)) return null;
    const start = await latestEvent(this.#client, sessionId, ["turn/start"], state.seq + 1);
    // The page may have been reloaded between storing the prompt and calling the route.
    const isUnasked = this.#options.api && !start.data.runner && (await waitingTurn(this.#client, sessionId));
    if (request.abortSignal?.aborted) return null; // React's strict mode does this to the first resume.
    const routeFailed = isUnasked ? this.#askRoute(request, start.turn) : undefined;
    return this.#stream(
      { sessionId, turn: start.turn, afterSeq: start.seq - 1, latestSeq: state.seq, routeFailed },
      request,
    );
  }

  /**
   * @param {Parameters<GatewayTransport["sendMessages"]>[0]} request
   * @returns {Promise<Started>}
   */
  async #start(request) {
    const { chatId: sessionId, trigger, messageId, messages } = request;
    const isAgain = trigger === "regenerate-message";
    const last = isAgain ? messages.findLast((message) => message.role === "user") : messages.at(-1);
    if (last?.role === "assistant") return this.#continue(request, last);
    if (last?.role !== "user")
      throw new RpcError("invalid_params", "a chat can send only a message with the role `user`");
    // Once a prompt follows a reply, its tools can no longer be answered, so any answers go first.
    const reply = messages.findLast((message) => message.role === "assistant");
    if (reply && this.#options.api) await askToStore(this.#client, this.#post(request), sessionId, reply);
    // `messageId` names the prompt that was edited, unless it names a reply with an approval that was never sent.
    const replaces = messages.some(({ id, role }) => id === messageId && role === "assistant") ? last.id : messageId;
    const sent = isAgain
      ? answerAgain(this.#client, sessionId, last)
      : sendPrompt(this.#client, sessionId, last, replaces);
    const { turn, seq } = await sent;
    const needsRoute = this.#options.api && !(request.abortSignal?.aborted && this.#options.stopOnAbort !== false);
    return { sessionId, turn, afterSeq: seq, routeFailed: needsRoute ? this.#askRoute(request, turn) : undefined };
  }

  /** @param {Request} request */
  #post(request) {
    return callRoute.bind(null, this.#options, request);
  }

  /**
   * Resolves to the route's error, if it failed and the turn was stopped for that.
   * @param {Request} request
   * @param {number} turn
   */
  async #askRoute(request, turn) {
    const error = await askToAnswer(this.#client, this.#post(request), request.chatId, turn);
    if (error) this.#stopTurn(request.chatId, turn);
    return error;
  }

  /**
   * Continues a reply whose tools the browser has answered.
   * @param {Request} request
   * @param {UIMessage} reply
   * @returns {Promise<Started>}
   */
  async #continue(request, reply) {
    const sessionId = request.chatId;
    const state = await peek(this.#client, sessionId);
    const shown = this.#shown.get(sessionId);
    if (shown?.state === "needs approval" && shown.turn === state.turn) {
      await sendApprovals(this.#client, sessionId, state.approvals, reply);
      const start = await latestEvent(this.#client, sessionId, ["turn/start"], shown.seq);
      const { seq: latestSeq } = await peek(this.#client, sessionId);
      return { sessionId, turn: shown.turn, afterSeq: start.seq, shownSeq: shown.seq, latestSeq };
    }
    if (!this.#options.api)
      throw new RpcError("invalid_params", "only a route can continue a reply: give the transport an `api`");
    // Two tabs that show the same ask for the same turn, so the reply is continued once.
    const { turn: lastTurn, seq } = shown?.state === "ended" ? shown : state;
    const following = { sessionId, turn: lastTurn + 1, afterSeq: seq, shownSeq: seq };
    await askToContinue(this.#client, this.#post(request), following, reply);
    return following;
  }

  /**
   * @param {Started} started
   * @param {Request} request
   * @returns {ReadableStream<any>}
   */
  #stream(started, { abortSignal }) {
    const { sessionId, turn, afterSeq, routeFailed } = started;
    const resume = this.#latestResume.get(sessionId);
    const reading = new AbortController();
    const onAbort = () => {
      reading.abort();
      // The SDK also aborts a resume in order to begin another, which it does before this microtask runs.
      queueMicrotask(() => {
        if (this.#options.stopOnAbort !== false && this.#latestResume.get(sessionId) === resume)
          this.#stopTurn(sessionId, turn);
      });
    };
    if (abortSignal?.aborted) onAbort();
    abortSignal?.addEventListener("abort", onAbort);
    routeFailed?.then((error) => error && reading.abort(error));
    this.#shown.set(sessionId, { turn, seq: afterSeq, state: "unfinished" });

    const chunks = follow(this.#client, started, reading.signal);
    /** @type {UnderlyingDefaultSource} */
    const source = {
      pull: async (controller) => {
        const next = await chunks.next();
        if (!next.done) return controller.enqueue(next.value);
        const { seq, end, askedBefore } = next.value;
        abortSignal?.removeEventListener("abort", onAbort);
        this.#shown.set(sessionId, { turn, seq, state: end ? "ended" : "needs approval" });
        // The SDK takes this error for a Stop, and so does not send the chat again by itself.
        if (end?.status === "cancelled" || askedBefore) throw new DOMException("The reply was stopped", "AbortError");
        if (end && end.status !== "completed")
          controller.enqueue({ type: "error", errorText: end.error ?? `The reply was ${end.status}` });
        controller.close();
      },
      cancel: () => {
        reading.abort();
        chunks.return({ seq: afterSeq }).catch(() => {});
      },
    };
    // With nothing read ahead, an error cannot overtake the chunks before it.
    return new ReadableStream(source, { highWaterMark: 0 });
  }

  /** If this fails, the client is closed or the session is gone. @param {string} sessionId @param {number} turn */
  #stopTurn(sessionId, turn) {
    this.#client.call("session.stop", { sessionId, turn }).catch(() => {});
  }
}
