// One session on screen: opens it, follows its events, and sends what is typed.

import { h, report } from "../dom.js";
import { Approvals } from "./approvals.js";
import { Attachments } from "./attachments.js";
import { Chooser } from "./chooser.js";
import { Composer } from "./composer.js";
import { Drafts } from "./drafts.js";
import { Edits, explain, newOpId } from "./edits.js";
import { History, isKind, isPrompt, PAGE, reasonOf } from "./history.js";
import { Markdown } from "./markdown.js";
import { messageRow } from "./message.js";
import { button, lostText, noModel, notice, opening, preparing, retrying, welcome, working } from "./notices.js";
import { Transcript } from "./transcript.js";

/** @import { Client } from "/client/index.js" */
/** @import { Event, Summary } from "/client/types.js" */
/** @import { Block } from "./history.js" */
/**
 * @typedef {object} Options
 * @property {string} sessionId
 * @property {string | null} [messageId]
 * @property {string[]} [terms]
 * @property {import("./chooser.js").Answerers} answerers
 * @property {(summary: Summary) => void} onSummary
 * @property {() => void} onGone
 * @property {() => void} onReplaced The log was replaced, as by a redaction, and the view is loading it again.
 */

const ADDS = new Set(["user/message", "assistant/message", "tool/result"]);
const EDITS = new Set(["message/upsert", "message/retract", "history/replace", "legacy/import"]);

export class SessionView {
  #life = new AbortController();
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  /** @type {Event[]} */
  #arrived = [];
  #unsubscribe = () => {};
  #ready = false;
  #blank = false;
  #damaged = false;
  #running = false;
  #turn = 0;
  /** @type {{status: string, error?: string} | null} */
  #end = null;
  /** @type {{delayMs: number, error: string} | null} */
  #retry = null;
  #statusKey = "";
  #status = h("div", { class: "turn-status" });
  #progress = h("div");
  #health = h("div");
  #said = h("div");
  #approvals = new Approvals((approvalId, optionId) => this.#approve(approvalId, optionId));
  #chooser;
  #client;
  #options;
  #history;
  #edits;
  #transcript;
  #drafts;
  #composer;
  #element;

  /** @param {Client} client @param {HTMLElement} root @param {Options} options */
  constructor(client, root, options) {
    this.#client = client;
    this.#options = options;
    const markdown = new Markdown(client);
    this.#history = new History(client, options.sessionId, this.#life.signal, (progress) =>
      this.#progress.replaceChildren(...(progress === null ? [] : [preparing(progress)])),
    );
    const attachments = new Attachments(client, this.#life.signal, (old, node) => this.#transcript.swap(old, node));
    const renderers = { markdown, attachments };
    this.#chooser = new Chooser(options.answerers, () => this.#showState());
    this.#edits = new Edits(this.#history, renderers, this.#chooser, (node) => this.#say(node));
    this.#transcript = new Transcript(
      this.#history,
      (item) => messageRow(item, renderers, this.#edits, item.message.id === options.messageId),
      (work) =>
        this.#inOrder(async () => {
          await work();
          this.#life.signal.throwIfAborted();
          this.#transcript.follow(() => this.#showState());
        }),
    );
    this.#drafts = new Drafts(markdown, (change) => this.#transcript.follow(change));
    this.#transcript.tail.append(this.#drafts.element, this.#approvals.element, this.#status);
    this.#composer = Composer.of(client, options.sessionId, {
      send: (content) => this.#send(content),
      stop: () => this.#stop(),
    });
    const notices = [this.#progress, this.#health, this.#said];
    const dock = h("div", { class: "session-dock" }, notices, this.#composer.element, this.#chooser.element);
    this.#element = h("div", { class: "session-view" }, this.#transcript.element, dock);
    this.#composer.takeDropsOn(this.#element);
    root.replaceChildren(this.#element);
    this.#composer.fit();
    this.#progress.append(opening());
    this.#inOrder(() => this.#open(options.messageId));
  }

  destroy() {
    this.#life.abort();
    this.#unsubscribe();
    this.#drafts.drop();
    this.#composer.release();
    this.#element.remove();
  }

  focus() {
    this.#composer.focus();
  }

  /** Runs one change of the view after another. Resolves to whether it succeeded. @param {() => Promise<void>} work */
  #inOrder(work) {
    const done = this.#queue.then(async () => {
      try {
        this.#life.signal.throwIfAborted();
        await work();
        return true;
      } catch (error) {
        if (!this.#life.signal.aborted) this.#lost(error);
        return false;
      }
    });
    this.#queue = done;
    return done;
  }

  /** The view may have missed a change, so it stops following instead of showing a history with a gap. @param {unknown} error */
  #lost(error) {
    this.#leave();
    // A repair or a redaction replaces the log, which looks like a deletion. Opening it again shows which it was.
    const replaced = isKind(error, "not_found") || isKind(error, "conflict");
    if (replaced && this.#ready) {
      this.#edits.abandon();
      this.#options.onReplaced();
      return void this.#reopen();
    }
    if (isKind(error, "not_found")) return this.#options.onGone();
    if (isKind(error, "damaged")) return this.#showDamage(reasonOf(error));
    this.#health.replaceChildren(
      notice(
        "alert",
        "This session could not be read",
        reasonOf(error),
        button("Try again", () => this.#reopen()),
      ),
    );
  }

  #leave() {
    this.#unsubscribe();
    this.#unsubscribe = () => {};
    this.#arrived = [];
  }

  #reopen() {
    return this.#inOrder(() => this.#open());
  }

  /** @param {string | null} [messageId] */
  async #open(messageId) {
    this.#leave();
    this.#ready = false;
    const { session, logId, seq, turn, agent, approvals, drafts, history } = await this.#history.open();
    this.#history.seq = seq;
    this.#blank = session.blank;
    this.#turn = turn;
    this.#chooser.show(agent);
    this.#damaged = history.status === "damaged";
    this.#running = session.running && !this.#damaged;
    this.#options.onSummary(session);
    const [found, end] = await Promise.all([
      messageId ? this.#find(messageId) : null,
      this.#running || this.#damaged ? null : this.#history.lastEnd(),
    ]);
    this.#end = end;
    await this.#transcript.reset(found ?? history, messageId ?? undefined);
    this.#life.signal.throwIfAborted();
    this.#ready = true;
    this.#health.replaceChildren();
    this.#transcript.follow(() => {
      this.#drafts.drop();
      for (const draft of drafts) this.#drafts.add(draft);
      this.#approvals.reset(this.#running ? approvals : []);
      this.#showState();
    });
    if (this.#damaged) return this.#showDamage(history.damage?.cause ?? "", history.damage?.kind);
    /** @type {import("/client/index.js").SessionHandlers} */
    const handlers = {
      onEvents: (events) => {
        if (!this.#arrived.length) this.#inOrder(() => this.#apply(this.#arrived.splice(0)));
        this.#arrived = this.#arrived.concat(events);
      },
      onClosed: (error) => this.#lost(error),
    };
    this.#unsubscribe = this.#client.subscribe(session.sessionId, seq, handlers, { attachments: "links", logId });
  }

  /** @param {string} messageId */
  async #find(messageId) {
    try {
      return await this.#history.around(messageId, PAGE / 2, PAGE / 2);
    } catch (error) {
      if (!isKind(error, "not_found")) throw error;
      this.#say(
        notice(
          "status",
          "That message is no longer in this session",
          "",
          button("Dismiss", () => this.#say()),
        ),
      );
      return null;
    }
  }

  /** Messages are read back from the gateway, which alone knows their places and versions. @param {Event[]} events */
  async #apply(events) {
    const last = events.at(-1);
    if (!last) return;
    this.#history.seq = last.seq;
    if (events.some((event) => EDITS.has(event.type))) {
      await this.#transcript.edited(
        new Set(events.flatMap((e) => (e.type === "message/retract" ? e.data.messageIds : []))),
      );
    } else if (events.some((event) => ADDS.has(event.type))) {
      await this.#transcript.grew();
    }
    this.#life.signal.throwIfAborted();
    this.#transcript.follow(() => {
      for (const event of events) this.#note(event);
      this.#showState();
    });
  }

  /** @param {Event} event */
  #note(event) {
    if (EDITS.has(event.type)) this.#end = null;
    if (event.type === "model/retry") this.#retry = event.data;
    else if (event.turn && event.type !== "turn/heartbeat") this.#retry = null;
    this.#approvals.note(event);
    switch (event.type) {
      case "agent/choice":
        this.#chooser.show(event.data.agent);
        break;
      case "turn/start":
        this.#turn = event.turn ?? 0;
        this.#running = true;
        this.#blank = false;
        this.#end = null;
        break;
      case "turn/end":
        this.#running = false;
        this.#end = event.data;
        this.#drafts.drop();
        break;
      case "assistant/chunk":
        this.#drafts.add(event.data);
        break;
      case "message/upsert":
      case "assistant/message":
        this.#drafts.drop([event.data.message.id]);
        break;
      case "message/retract":
        this.#drafts.drop(event.data.messageIds);
    }
  }

  #showState() {
    const state = this.#damaged ? "damaged" : !this.#ready ? "loading" : this.#running ? "running" : "idle";
    this.#composer.show(state);
    this.#element.dataset.state = state;
    this.#transcript.markRunning(state === "running", this.#approvals.callIds);
    const last = this.#transcript.items.at(-1)?.message;
    const unanswered = Boolean(last && isPrompt(last)) && this.#drafts.empty;
    const prompted = this.#transcript.items.some((item) => isPrompt(item.message));
    // Redrawing on every chunk would restart animations and repeat announcements.
    const turn = [this.#end, this.#retry, this.#approvals.empty, this.#chooser.name];
    const key = JSON.stringify([state, unanswered, !last, prompted, turn]);
    if (key === this.#statusKey) return;
    this.#statusKey = key;
    this.#status.replaceChildren(this.#statusNode(unanswered, !last, prompted) ?? "");
  }

  /** @param {boolean} unanswered @param {boolean} empty @param {boolean} prompted */
  #statusNode(unanswered, empty, prompted) {
    const answerer = this.#chooser.name;
    if (this.#damaged || !this.#approvals.empty) return null;
    if (this.#running && this.#retry) return retrying(this.#retry);
    if (this.#running) return unanswered && !answerer ? noModel() : working();
    const { status, error } = this.#end ?? {};
    if (status !== "failed" && status !== "interrupted") return empty ? welcome(answerer) : null;
    const retry = prompted && answerer ? [button("Try again", () => this.#edits.retry())] : [];
    if (status === "failed") return notice("alert", "The reply failed", error ?? "No reason was given.", ...retry);
    return notice("status", "The turn was interrupted", error ?? "It ended before the reply was complete.", ...retry);
  }

  /**
   * @param {string} cause
   * @param {"damaged" | "unsupported"} [kind]
   */
  #showDamage(cause, kind) {
    this.#damaged = true;
    this.#showState();
    if (kind === "unsupported")
      return this.#health.replaceChildren(notice("alert", "This session needs a newer release", cause));
    const detail = `${cause}\nA repair keeps all that can still be read, and saves a copy of the original.`;
    this.#health.replaceChildren(
      notice(
        "alert",
        "This session is damaged",
        detail,
        button("Repair", () => this.#repair(), "primary"),
      ),
    );
  }

  async #repair() {
    try {
      const { repaired, lostMessages, original } = await this.#client.call("session.repair", {
        sessionId: this.#options.sessionId,
      });
      const detail = `${lostText(lostMessages)} lost. The original is at ${original}`;
      if (repaired)
        this.#say(
          notice(
            "status",
            "Session repaired",
            detail,
            button("Dismiss", () => this.#say()),
          ),
        );
      await this.#reopen();
    } catch (error) {
      this.#fail("The session was not repaired", error);
    }
  }

  /** @param {Block[]} content */
  async #send(content) {
    // Another window may have prompted the same blank session, and `baseSeq` makes the gateway refuse ours if so.
    const guard = this.#blank ? { baseSeq: this.#history.seq } : {};
    try {
      await this.#client.call("session.prompt", {
        sessionId: this.#options.sessionId,
        content,
        opId: newOpId(),
        ...this.#chooser.params,
        ...guard,
      });
    } catch (error) {
      this.#fail("Your message was not sent", error);
      return false;
    }
    this.#say();
    this.#inOrder(() => this.#transcript.showLatest());
    return true;
  }

  /** @param {string} approvalId @param {string} optionId */
  async #approve(approvalId, optionId) {
    const params = { sessionId: this.#options.sessionId, approvalId, optionId, opId: newOpId() };
    await this.#client.call("session.approve", params).catch((error) => this.#fail("Your answer was not taken", error));
  }

  #stop() {
    const params = { sessionId: this.#options.sessionId, turn: this.#turn };
    this.#client.call("session.stop", params).catch((error) => this.#fail("The reply was not stopped", error));
  }

  /** @param {string} title @param {unknown} error */
  #fail(title, error) {
    if (this.#life.signal.aborted) report(new Error(`${title}. ${explain(error)}`));
    else
      this.#say(
        notice(
          "alert",
          title,
          explain(error),
          button("Dismiss", () => this.#say()),
        ),
      );
  }

  /** @param {HTMLElement} [node] */
  #say(node) {
    this.#said.replaceChildren(node ?? "");
  }
}
