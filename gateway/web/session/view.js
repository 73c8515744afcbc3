// One session on screen: opens it, follows its events, and ties its parts together.

import { button, closeDialogs, menuButton } from "../controls.js";
import { h } from "../dom.js";
import { isKind, reasonOf } from "../errors.js";
import { Commands } from "./changes/commands.js";
import { damageNotice, repair } from "./changes/damage.js";
import { Editor } from "./changes/editor.js";
import { Redaction } from "./changes/redact.js";
import { showVersions } from "./changes/versions.js";
import { Chooser } from "./compose/chooser.js";
import { Composer } from "./compose/composer.js";
import { WorkspacePicker } from "./compose/workspace.js";
import { subscribe } from "./feed.js";
import { History } from "./history.js";
import { Attachments } from "./message/attachments.js";
import { Markdown } from "./message/markdown.js";
import { Feedback, notice, opening, preparing } from "./notices.js";
import { Approvals } from "./transcript/approvals.js";
import { showBranchList } from "./transcript/branch-list.js";
import { Branches } from "./transcript/branches.js";
import { Navigation } from "./transcript/navigation.js";
import { showOutline } from "./transcript/outline.js";
import { keepPlace, savedPlace } from "./transcript/place.js";
import { Rows } from "./transcript/rows.js";
import { Status } from "./transcript/status.js";
import { Transcript } from "./transcript/transcript.js";
import { Turn } from "./turn.js";

/** @import { Damage, Event, Summary } from "/client/types.js" */
/** @import { PageClient } from "../client.js" */
/** @import { Block, Item, Page } from "./history.js" */
/** @import { Place } from "./transcript/place.js" */
/**
 * @typedef {object} Options
 * @property {string} sessionId
 * @property {string | null} [messageId] The message to open at.
 * @property {string[]} [terms] What to mark in it.
 * @property {boolean} [atStart] Whether to open at the first message.
 * @property {import("./compose/chooser.js").Answerers} answerers
 * @property {(summary: Summary) => void} onSummary
 * @property {() => void} onGone
 * @property {() => void} [onReplaced] The log was replaced, as by a redaction, and the view is loading it again.
 */

const ADDS = new Set(["user/message", "assistant/message", "tool/result"]);
const REMOVES = new Set(["message/retract", "history/replace", "legacy/import"]);
/** Each of these may change any message, or the marks between them. */
const CHANGES = new Set([...REMOVES, "message/upsert", "context/replace", "turn/end"]);

export class SessionView {
  #life = new AbortController();
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #unsubscribe = () => {};
  #ready = false;
  /** Whether the list subscription has sent this session's summary since the session was last asked for. */
  #wasNotified = false;
  /** @type {Damage | undefined} */
  #damage;
  #turn = new Turn();
  #feedback = new Feedback(this.#life.signal);
  #opening = opening();
  #progress = h("div");
  #health = h("div");
  #element = h("div", { class: "session-view" });
  #approvals = new Approvals((approvalId, optionId) => this.#commands.approve(approvalId, optionId));
  #status = new Status(this.#turn, () => this.#commands.retry(), this.#life.signal);
  #client;
  #options;
  #history;
  #renderers;
  #chooser;
  #commands;
  #branches;
  #rows;
  #transcript;
  #navigation;
  #composer;
  #workspace;

  /** @param {PageClient} client @param {HTMLElement} root @param {Options} options */
  constructor(client, root, options) {
    const { sessionId } = options;
    const { signal } = this.#life;
    this.#client = client;
    this.#options = options;
    this.#history = new History(client, sessionId, signal, (progress) =>
      this.#progress.replaceChildren(progress === null ? "" : preparing(progress)),
    );
    const attachments = new Attachments(client, signal, (old, node) => this.#transcript.swap(old, node));
    this.#renderers = { markdown: new Markdown(client), attachments };
    this.#chooser = new Chooser(options.answerers, () => this.#showState());
    this.#commands = new Commands(this.#history, this.#turn, this.#chooser, this.#feedback, () => this.#reopen());
    const editor = new Editor(this.#history, this.#commands);
    this.#branches = new Branches(this.#history, (...step) => this.#inOrder(() => this.#navigation.stepPager(...step)));
    this.#rows = new Rows(this.#renderers, this.#branches, {
      edit: (item) => editor.edit(item),
      remove: (messageId) => this.#commands.remove(this.#rows.withResults(messageId)),
      regenerate: () => this.#commands.retry(),
      hasVersions: (item) => this.#history.wasEdited(item),
      showVersions: (item) => this.#showVersions(item),
    });
    this.#transcript = new Transcript(
      this.#history,
      this.#rows,
      this.#turn,
      (work) => this.#inOrder(work),
      () => this.#navigation.visit(),
    );
    this.#transcript.tail.append(this.#status.element);
    this.#navigation = new Navigation(this.#history, this.#transcript, this.#rows, {
      carryOn: () => this.#commands.continueBranch(),
      leave: () => this.#showBranch(null),
    });
    this.#composer = Composer.of(client, sessionId, {
      send: (content) => this.#send(content),
      stop: () => this.#commands.stop(),
    });
    this.#composer.takeDropsOn(this.#element);
    this.#workspace = new WorkspacePicker(client, sessionId);
    const redaction = new Redaction(client, sessionId, this.#transcript.scroller, this.#feedback, signal);
    this.#transcript.element.append(redaction.element);

    const toOutline = () => showOutline(this.#history, (id) => this.#inOrder(() => this.#navigation.visit(id)));
    const outline = h("button", { type: "button", class: "quiet", onclick: toOutline }, "Outline");
    const more = menuButton("More", () => [
      { label: "All branches", icon: "fork", run: () => showBranchList(this.#history, (seq) => this.#showBranch(seq)) },
      { label: "Redact text", icon: "warning", run: () => redaction.ask() },
    ]);
    const tools = h("div", { class: "session-tools" }, this.#workspace.element, this.#chooser.element, outline, more);
    const notices = [
      this.#opening,
      this.#progress,
      this.#health,
      editor.element,
      this.#feedback.element,
      this.#navigation.element,
    ];
    this.#element.append(
      this.#transcript.element,
      h("div", { class: "session-dock" }, notices, this.#approvals.element, this.#composer.element, tools),
    );
    root.replaceChildren(this.#element);
    this.#composer.fit();

    keepPlace(sessionId, this.#transcript.scroller, () => (this.#ready ? this.#transcript.place : undefined), signal);
    this.#watchSummary();
    this.#inOrder(() => this.#open(savedPlace(sessionId), true)).then(() => this.#opening.remove());
  }

  destroy() {
    this.#life.abort();
    this.#unsubscribe();
    this.#composer.release();
    this.#element.remove();
    closeDialogs();
  }

  focus() {
    this.#composer.focus();
  }

  /** @param {string | null} cwd */
  showWorkspace(cwd) {
    this.#workspace.show(cwd);
  }

  /**
   * Runs one change of the view after another. Resolves to whether it succeeded.
   * @param {() => Promise<unknown>} work
   */
  #inOrder(work) {
    const done = this.#queue.then(async () => {
      try {
        this.#life.signal.throwIfAborted();
        await work();
        this.#life.signal.throwIfAborted();
        this.#transcript.keepAtEnd(() => this.#showState());
        return true;
      } catch (error) {
        if (!this.#life.signal.aborted) this.#lost(error);
        return false;
      }
    });
    this.#queue = done;
    return done;
  }

  /**
   * The view may have missed a change, so it stops following instead of showing a history with a gap.
   * @param {unknown} error
   */
  #lost(error) {
    this.#unsubscribe();
    // A repair or a redaction replaces the log, which looks like a deletion. Opening it again shows which it was.
    if (this.#ready && (isKind(error, "not_found") || isKind(error, "conflict"))) {
      closeDialogs(); // One may still show the text that was redacted.
      this.#commands.withdrawUndo();
      this.#options.onReplaced?.();
      return void this.#reopen();
    }
    if (isKind(error, "not_found")) return this.#options.onGone();
    if (isKind(error, "damaged")) return this.#showDamage({ kind: "damaged", cause: reasonOf(error) });
    const again = button("Try again", () => this.#reopen());
    this.#health.replaceChildren(notice("alert", "This session could not be read", reasonOf(error), again));
  }

  #watchSummary() {
    const onChanged = (/** @type {Summary} */ session) => {
      if (session.sessionId !== this.#options.sessionId) return;
      this.#wasNotified = true;
      // A damaged session sends no events, so only its summary tells of a repair that was made elsewhere.
      if (this.#damage ? !session.damaged : session.damaged && this.#ready) this.#reopen();
    };
    const onReset = () => void (this.#damage && this.#reopen());
    this.#life.signal.addEventListener("abort", this.#client.subscribeList({ onChanged, onReset }));
  }

  /** The branch that was shown may not exist in a log that was repaired. */
  #reopen() {
    return this.#inOrder(() => this.#open({ ...this.#transcript.place, asOfSeq: null }));
  }

  /** @param {Place | undefined} place @param {boolean} [isFirst] Only the first opening obeys the link. */
  async #open(place, isFirst = false) {
    this.#unsubscribe();
    this.#ready = this.#wasNotified = false;
    const opened = await this.#history.open();
    const { session, history } = opened;
    this.#damage = history.damage;
    this.#chooser.show(opened.agent);
    // The gateway takes this summary before it reads the history, so a notification that came meanwhile may be newer.
    if (!this.#wasNotified) this.#options.onSummary(session);
    const [lastEvents] = await Promise.all([
      session.running && !this.#damage ? this.#history.lastEvents() : [],
      this.#damage || this.#branches.open(() => this.#inOrder(() => this.#transcript.redraw())),
    ]);
    this.#turn.reset(opened, lastEvents);
    this.#rows.forget();
    await this.#showStart(place, history, isFirst);
    this.#ready = true;
    this.#health.replaceChildren();
    if (history.damage) return this.#showDamage(history.damage);
    const apply = (/** @type {Event[]} */ events) =>
      this.#inOrder(() => this.#apply(events)).then(() => this.#turn.draftLength);
    this.#unsubscribe = subscribe(this.#client, opened, apply, (error) => this.#lost(error));
  }

  /** @param {Place | undefined} place @param {Page} latest @param {boolean} obeysLink */
  async #showStart(place, latest, obeysLink) {
    const { messageId, terms = [], atStart } = obeysLink ? this.#options : {};
    const asOfSeq = place?.asOfSeq && place.asOfSeq <= this.#history.seq ? place.asOfSeq : null;
    this.#navigation.setBranch(asOfSeq, place?.steps ?? []);
    // A hit is marked even when Back leads to another place near it.
    const isFound = messageId && (await this.#navigation.toMessage(messageId, terms));
    if (place) return this.#navigation.toPlace(place, latest);
    if (isFound) return;
    if (messageId) this.#feedback.say("status", "That message is no longer in this session");
    await this.#transcript.show(latest);
    if (atStart) await this.#transcript.showFirst();
  }

  /** Messages are read back from the gateway, which alone knows their places and versions. @param {Event[]} batch */
  async #apply(batch) {
    const events = batch.filter((event) => event.seq > this.#history.seq); // The session may have been opened again.
    const has = (/** @type {Set<string>} */ types) => events.some((event) => types.has(event.type));
    for (const event of events) {
      this.#history.seq = event.seq;
      this.#turn.note(event);
      if (event.type === "agent/choice") this.#chooser.show(event.data.agent);
    }
    if (has(REMOVES)) await this.#branches.update();
    if (this.#history.asOfSeq !== null) return;
    if (has(CHANGES)) {
      await this.#transcript.reload(
        new Set(events.flatMap((one) => (one.type === "message/retract" ? one.data.messageIds : []))),
      );
    } else {
      await (has(ADDS) ? this.#transcript.grew() : this.#transcript.redraw());
    }
  }

  #showState() {
    const state = this.#damage ? "damaged" : !this.#ready ? "loading" : this.#turn.running ? "running" : "idle";
    this.#composer.show(state);
    this.#element.dataset.state = state;
    this.#element.classList.toggle("on-branch", this.#history.asOfSeq !== null);
    if (this.#history.asOfSeq !== null) this.#commands.withdrawUndo();
    this.#element.classList.toggle("no-answerer", !this.#chooser.name);
    this.#approvals.show(this.#turn.approvals.values());
    this.#status.element.hidden = state === "damaged" || state === "loading";
    this.#status.show(this.#transcript.stretch, this.#chooser.name, this.#rows.hasRunningCall);
  }

  /** @param {Damage} damage */
  #showDamage(damage) {
    this.#damage = damage;
    this.#showState();
    const onRepair = async () =>
      (await repair(this.#client, this.#options.sessionId, this.#feedback)) && this.#reopen();
    this.#health.replaceChildren(damageNotice(damage, this.#transcript.stretch.items.length > 0, onRepair));
  }

  /** @param {Block[]} content */
  async #send(content) {
    const isStored = await this.#commands.send(content);
    if (isStored) this.#inOrder(() => this.#transcript.showLatest());
    return isStored;
  }

  /** @param {Item} item */
  async #showVersions(item) {
    const { seq, asOfSeq } = this.#history;
    const branches = this.#branches.beginningAt(item.message.id);
    await showVersions(await this.#history.versions(item), branches, this.#renderers, {
      restore: asOfSeq === null ? (version) => this.#commands.restoreVersion(item, version, seq) : undefined,
      showBranch: (branchSeq) => this.#showBranch(branchSeq),
    });
  }

  /** @param {number | null} seq */
  #showBranch(seq) {
    return this.#inOrder(() => this.#navigation.toBranch(seq));
  }
}
