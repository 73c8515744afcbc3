/** Saves a session as a file. A long one takes a while, so a notice shows how far it is and can cancel it. */

import { ask } from "../controls.js";
import { h } from "../dom.js";
import { save } from "../downloads.js";
import { titleOf } from "../labels.js";
import { choices } from "./choices.js";

const FORMATS = /** @type {const} */ ([
  { format: "markdown", suffix: "md", name: "Markdown", detail: "For reading and pasting" },
  { format: "html", suffix: "html", name: "HTML", detail: "One page that opens in any browser" },
  { format: "json", suffix: "json", name: "JSON", detail: "The current messages, which can be imported" },
  { format: "events", suffix: "jsonl", name: "Event log", detail: "Everything, removed text included" },
]);
const REDRAW_MS = 250;

/**
 * @param {import("/client/index.js").Client} client
 * @param {import("/client/types.js").Summary} session
 */
export async function exportSession(client, session) {
  const { element, chosen } = choices("Format", FORMATS);
  if (!(await ask("Export session", element, "Download", "primary"))) return;
  const { format, suffix } = chosen();
  const name = `${[...titleOf(session)].slice(0, 60).join("")}.${suffix}`;
  const progress = new Progress(name);
  try {
    save(await receive(await client.exportSession(session.sessionId, format), progress), name);
  } catch (error) {
    if (!progress.signal.aborted) throw error;
  } finally {
    progress.close();
  }
}

/**
 * The gateway drops the connection when an export fails part way, and that makes the reading fail.
 * @param {Response} response
 * @param {Progress} progress
 */
async function receive(response, progress) {
  const counter = new TransformStream({
    transform(piece, stream) {
      progress.bytes += piece.length;
      stream.enqueue(piece);
    },
  });
  return new Response(response.body?.pipeThrough(counter, { signal: progress.signal })).blob().catch(() => {
    throw new Error("The export was cut short, so nothing was saved. The connection was lost, or the session changed.");
  });
}

/** The notice. An export's size is not known in advance, so it shows what has come so far. */
class Progress {
  bytes = 0;
  #cancelled = new AbortController();
  signal = this.#cancelled.signal;
  #amount = h("span", { "aria-live": "off" });
  #timer = setInterval(() => this.#draw(), REDRAW_MS);
  #notice;

  /** @param {string} name */
  constructor(name) {
    const cancel = () => {
      this.#cancelled.abort();
      this.close();
    };
    this.#notice = h(
      "div",
      { class: "toast exporting" },
      h("div", null, h("span", null, `Exporting ${name}`), h("progress", { "aria-label": "Export" }), this.#amount),
      h("button", { type: "button", onclick: cancel }, "Cancel"),
    );
    this.#draw();
  }

  close() {
    clearInterval(this.#timer);
    this.#notice.remove();
  }

  #draw() {
    const size = this.bytes < 1e6 ? `${Math.ceil(this.bytes / 1e3)} kB` : `${(this.bytes / 1e6).toFixed(1)} MB`;
    this.#amount.textContent = this.bytes ? size : "Starting…";
    // Newer notices push old ones off the shelf, but this one has to stay.
    if (!this.#notice.isConnected) document.getElementById("toasts")?.append(this.#notice);
  }
}
