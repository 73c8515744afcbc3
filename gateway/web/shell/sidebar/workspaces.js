/** The gateway's workspaces, and the choice of one of them. */

import { h } from "../../dom.js";
import { workspaceNames, workspaceOf } from "../../labels.js";
import { Paged } from "../../paged.js";

/** @import { Summary, Workspace } from "/client/types.js" */

const CHOSEN = "sessiongate.workspace";
const ALL = "";

/** What a workspace is known by, in any spelling. Null stands for the sessions with no folder. */
export const keyOf = (/** @type {string | null} */ cwd) => (cwd === null ? "chats" : `cwd:${workspaceOf(cwd)}`);

export class Workspaces {
  chooser = h("select", { class: "side-chooser", "aria-label": "Show workspace" });
  /** Each workspace's name, by its path, in the order of the names. @type {Map<string, string>} */
  names = new Map();
  /** @type {Map<string, Workspace>} */
  #byKey = new Map();
  #chosen = localStorage.getItem(CHOSEN) ?? ALL;
  #onChange;
  #onChosen;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {() => void} onChange
   * @param {(cwd: string | null) => void} onChosen
   */
  constructor(client, onChange, onChosen) {
    this.#onChosen = onChosen;
    this.#onChange = onChange;
    // The sidebar shows a few at a time, but the chooser offers them all.
    /** @type {Paged<Workspace>} */
    this.list = new Paged((cursor) => client.call("workspace.list", { cursor, limit: 1000 }), {
      step: 12,
      onChange: () => this.#loaded(),
    });
    this.chooser.addEventListener("change", () => this.#choose(this.chooser.value));
  }

  /** The chosen folder, null for the sessions with none, or undefined if all are shown. */
  get chosen() {
    return this.#chosen === keyOf(null) ? null : this.#byKey.get(this.#chosen)?.cwd;
  }

  /** Show only this workspace, or all again if it is the chosen one. @param {string | null} cwd */
  toggle(cwd) {
    this.#choose(this.#chosen === keyOf(cwd) ? ALL : keyOf(cwd));
  }

  /** @param {Summary} session */
  changed({ cwd, updatedAt, archived }) {
    if (cwd === null) return;
    const known = this.#byKey.get(keyOf(cwd));
    if (archived || !known || updatedAt > known.updatedAt) void this.list.refresh();
  }

  /** @param {string} key */
  #choose(key) {
    this.#chosen = this.chooser.value = key;
    if (this.chosen !== undefined) this.#onChosen(this.chosen);
    this.#onChange();
    localStorage.setItem(CHOSEN, key);
  }

  #loaded() {
    const { items } = this.list;
    this.#byKey = new Map(items.map((one) => [keyOf(one.cwd), one]));
    // Replacing the options would close the chooser, so that is done only if they have changed.
    if (!this.chooser.length || items.length !== this.names.size || items.some(({ cwd }) => !this.names.has(cwd))) {
      const names = [...workspaceNames(items.map(({ cwd }) => cwd))].sort(([, a], [, b]) =>
        a.localeCompare(b, undefined, { numeric: true }),
      );
      this.names = new Map(names);
      const options = names.map(([cwd, name]) => new Option(name, keyOf(cwd)));
      this.chooser.replaceChildren(new Option("All workspaces", ALL), new Option("Chats", keyOf(null)), ...options);
      this.chooser.value = this.chosen === undefined ? ALL : this.#chosen;
    }
    this.#onChange();
  }
}
