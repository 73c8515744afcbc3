// The open turn, as its events tell it.

/** @import { Approval, Event, Opened } from "/client/types.js" */
/** @import { Item } from "./history.js" */
/** @typedef {Omit<Approval, "callId"> & {callId?: string | null}} Request */

/** The events that a prompt or a retry writes. Any other shows that someone is working on the turn. */
const OPENING = new Set(["turn/start", "turn/retry", "user/message"]);

export class Turn {
  number = 0;
  running = false;
  /** Nobody has taken the turn: the gateway had no model or agent when it began, and no outside agent has written. */
  unattended = false;
  /** When the turn last gave anything to show. */
  activeAt = 0;
  /** The failed request that the gateway is about to repeat. @type {{delayMs: number, error: string} | null} */
  modelRetry = null;
  /** The messages that a retry is about to replace. @type {Set<string>} */
  oldReply = new Set();
  /** @type {Map<string, Request>} */
  approvals = new Map();
  /** The calls for which permission was refused. @type {Set<unknown>} */
  #refused = new Set();
  /**
   * The text of each kind, for each reply that is still streaming.
   * @type {Map<string, Map<"text" | "reasoning", string>>}
   */
  #drafts = new Map();

  /** @param {Opened} opened @param {Event[]} lastEvents The end of the log, which tells how the turn is going. */
  reset({ session, turn, projections, approvals, drafts, history }, lastEvents) {
    this.#close();
    this.number = turn;
    this.running = session.running && history.status !== "damaged";
    this.activeAt = Date.now();
    for (const draft of drafts) this.#extend(draft);
    if (!this.running) return;
    this.oldReply = new Set(/** @type {string[] | null} */ (projections.oldReply));
    for (const event of lastEvents.filter((one) => one.turn === turn)) {
      this.#noteProgress(event, Math.min(event.time, Date.now()));
      this.#noteApproval(event);
    }
    this.approvals = new Map(approvals.map((request) => [request.id, request]));
  }

  /** @param {Event} event */
  note(event) {
    this.#noteProgress(event, Date.now());
    this.#noteApproval(event);
    switch (event.type) {
      case "turn/start":
        this.number = event.turn ?? 0;
        this.running = true;
        break;
      case "turn/end":
        this.#close();
        break;
      case "turn/retry":
        this.oldReply = new Set(event.data.messageIds);
        break;
      case "assistant/chunk":
        this.#extend(event.data);
        break;
      case "message/upsert":
      case "assistant/message":
        this.#drafts.delete(event.data.message.id);
        break;
      case "message/retract":
        for (const id of event.data.messageIds) {
          this.#drafts.delete(id);
          this.oldReply.delete(id);
        }
    }
  }

  /** The replies that are still streaming, in the form of stored ones. @returns {Item[]} */
  get drafts() {
    const begun = [...this.#drafts].filter(([, texts]) => [...texts.values()].some((text) => text.trim()));
    return begun.map(([id, texts]) => ({
      message: { id, role: "assistant", content: [...texts].map(([type, text]) => ({ type, text })) },
      seq: -1,
      version: 0,
    }));
  }

  get draftLength() {
    return [...this.#drafts.values()]
      .flatMap((texts) => [...texts.values()])
      .reduce((sum, text) => sum + text.length, 0);
  }

  /**
   * What a tool call with no result is waiting for.
   * @param {string} callId
   * @returns {import("./message/tool-call.js").Wait}
   */
  waitOf(callId) {
    if ([...this.approvals.values()].some((request) => request.callId === callId)) return "Needs permission";
    if (this.#refused.has(callId)) return "Refused";
    return this.running ? "Running" : "";
  }

  /** @param {Event} event @param {number} time */
  #noteProgress(event, time) {
    if (!event.turn) return;
    if (event.type === "turn/start") this.unattended = !event.data.runner;
    else if (!OPENING.has(event.type)) this.unattended = false;
    if (event.type === "turn/heartbeat") return;
    this.activeAt = time;
    this.modelRetry = event.type === "model/retry" ? event.data : null;
  }

  /** @param {Event} event */
  #noteApproval(event) {
    if (event.type === "tool/start") this.#refused.delete(event.data.callId);
    if (event.type === "approval/request") this.approvals.set(event.data.id, event.data);
    if (event.type !== "approval/answer") return;
    const request = this.approvals.get(event.data.approvalId);
    const chosen = request?.options.find((option) => option.id === event.data.optionId);
    if (chosen?.kind?.startsWith("reject")) this.#refused.add(request?.callId);
    else this.#refused.delete(request?.callId);
    this.approvals.delete(event.data.approvalId);
  }

  /** @param {{messageId: string, kind: "text" | "reasoning", text: string}} chunk */
  #extend({ messageId, kind, text }) {
    const texts = this.#drafts.get(messageId) ?? new Map();
    this.#drafts.set(messageId, texts.set(kind, (texts.get(kind) ?? "") + text));
  }

  #close() {
    this.running = this.unattended = false;
    this.modelRetry = null;
    this.oldReply.clear();
    this.approvals.clear();
    this.#refused.clear();
    this.#drafts.clear();
  }
}
