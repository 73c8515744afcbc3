/**
 * The welcome page's offer to import this machine's transcripts. The gateway does the work and knows how far it is,
 * so the card only shows what the gateway says, and a reload or another tab shows the same.
 */

import { button } from "../controls.js";
import { h } from "../dom.js";
import { report, toast } from "../toasts.js";
import { following, offer, progress, summary, transcripts } from "./import-views.js";

/** @import { Status, ToolTranscripts } from "/client/types.js" */

const ANSWERED = "sessiongate.import-answered";
/** It holds the `startedAt` of the last import whose summary was closed. */
const SUMMARY_CLOSED = "sessiongate.import-summary-closed";
const BUSY_POLL_MS = 500;
const IDLE_POLL_MS = 3000;

/** The last scan. It reads many files, so coming back to the welcome page does not repeat it. */
let lastScan = /** @type {Promise<ToolTranscripts[]> | null} */ (null);

export class ImportCard {
  element = h("section", { class: "import", "aria-label": "Import", hidden: true });
  #client;
  #hint;
  /** Names what is shown, so that a poll does not redraw a view that the user is working in. */
  #shown = "";
  #progress = progress();
  /** Ends the pause between two polls. */
  #wake = () => {};

  /**
   * @param {import("/client/index.js").Client} client
   * @param {() => Node[]} hint What to show where the gateway cannot import for this page.
   */
  constructor(client, hint) {
    this.#client = client;
    this.#hint = hint;
    this.#poll().catch(() => this.#show("hint", hint));
  }

  async #poll() {
    do {
      const status = await this.#client.call("gateway.status", {});
      if (!status.transcriptImport) return this.#show("hint", this.#hint);
      this.#draw(status.transcriptImport, status.watch);
      const isBusy = this.#shown === "running" || (status.watch && status.watch.state !== "watching");
      await this.#pause(isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);
    } while (this.element.isConnected);
  }

  /** @param {number} milliseconds */
  #pause(milliseconds) {
    return new Promise((resolve) => {
      this.#wake = () => resolve(null);
      setTimeout(resolve, milliseconds);
    });
  }

  /**
   * @param {import("/client/types.js").ImportStatus} run
   * @param {Status["watch"]} watch
   */
  #draw(run, watch) {
    if (watch) {
      this.#show(JSON.stringify(watch), () => following(watch));
    } else if (run.state === "running") {
      lastScan = null;
      this.#progress.update(run);
      this.#show("running", () => this.#progress.nodes);
    } else if (run.state !== "idle" && localStorage.getItem(SUMMARY_CLOSED) !== String(run.startedAt)) {
      lastScan = null;
      this.#show(`summary ${run.startedAt}`, () => summary(run, () => this.#dismiss(run.startedAt)));
    } else if (run.state === "idle" && this.#shown === "running") {
      toast("The gateway stopped before the import had finished. Import again to go on.");
      this.#scan(true);
    } else if (!this.#shown.startsWith("idle")) {
      if (localStorage.getItem(ANSWERED)) this.#showReminder(0);
      else this.#scan(false);
    }
  }

  /**
   * @param {boolean} asked Unless the user asked, the offer is made only if nothing was ever imported.
   * @returns {Promise<void>}
   */
  async #scan(asked) {
    this.#show("idle scanning", () => [h("p", { role: "status" }, "Looking for other tools’ transcripts…")]);
    if (asked || !lastScan) lastScan = this.#client.call("transcript.scan", {}).then(({ items }) => items);
    const tools = await lastScan.catch((error) => {
      lastScan = null;
      report(error);
    });
    if (this.#shown !== "idle scanning") return;
    if (!tools) return this.#showReminder(0);
    if (!tools.length) {
      const none = h("p", null, "No transcripts were found in the tools’ usual folders on this machine.");
      return this.#show("idle none", () => [...this.#hint(), none, button("Look again", () => this.#scan(true))]);
    }
    if (!asked && tools.some((tool) => tool.pending < tool.transcripts)) {
      return this.#showReminder(tools.reduce((sum, tool) => sum + tool.pending, 0));
    }
    this.#show("idle offer", () =>
      offer(
        tools,
        (names) => this.#start(names),
        () => this.#dismiss(null),
      ),
    );
  }

  /** @param {string[]} tools */
  async #start(tools) {
    try {
      this.#draw(await this.#client.call("transcript.import", { tools }), null);
    } finally {
      this.#wake(); // If another tab was quicker, its import is shown.
    }
  }

  /** @param {number | null} startedAt */
  #dismiss(startedAt) {
    localStorage.setItem(ANSWERED, "true");
    if (startedAt !== null) localStorage.setItem(SUMMARY_CLOSED, String(startedAt));
    this.#showReminder(0);
  }

  /** @param {number} pending */
  #showReminder(pending) {
    this.#show("idle reminder", () => [
      button("Import from other tools…", () => this.#scan(true)),
      ...(pending ? [h("p", null, `Not imported yet: ${transcripts(pending)}.`)] : []),
    ]);
  }

  /**
   * @param {string} name
   * @param {() => Node[]} make
   */
  #show(name, make) {
    if (name === this.#shown) return;
    this.#shown = name;
    this.element.hidden = false;
    this.element.classList.toggle("quiet", name === "idle reminder" || name === "idle scanning");
    this.element.replaceChildren(...make());
  }
}
