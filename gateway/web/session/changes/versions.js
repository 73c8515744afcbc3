// The dialog that lists the versions of a message that was edited in place.

import { button, openDialog } from "../../controls.js";
import { h } from "../../dom.js";
import { Body } from "../message/body.js";
import { expandExcerpts } from "../message/folds.js";

/** @import { Item } from "../history.js" */

/**
 * @param {Item[]} versions Oldest first.
 * @param {import("/client/types.js").Branch[]} branches Those that began with this message.
 * @param {import("../message/parts.js").Renderers} renderers
 * @param {{restore?: (version: Item) => unknown, showBranch: (seq: number) => unknown}} actions
 *   There is no `restore` while another branch is being read, since it would change the present history.
 */
export async function showVersions(versions, branches, renderers, { restore, showBranch }) {
  /** @param {Item} version @param {number} at */
  function action(version, at) {
    const next = versions[at + 1];
    if (!next) return h("span", { class: "badge" }, "Current");
    // A program may resend a prompt under its old id. Restoring only the text would put it above the wrong answer.
    const resent = branches.find(
      ({ reason, seq }) => (reason === "edit" || reason === "restore") && seq >= version.seq,
    );
    if (resent) return leaveBy("Show its branch", () => showBranch(resent.seq));
    return restore && leaveBy("Restore", () => restore(version));
  }

  /** @param {string} label @param {() => unknown} run */
  function leaveBy(label, run) {
    return button(label, () => {
      dialog.close();
      return run();
    });
  }

  const sections = await Promise.all(
    versions.map(async (version, at) => {
      const body = new Body(renderers);
      (await body.prepare(version.message))();
      await Promise.all(body.parts.map((part) => part.open?.()));
      expandExcerpts(body.element);
      const head = h("div", { class: "version-head" }, h("h3", null, `Version ${at + 1}`), action(version, at));
      return h("section", { class: "version" }, head, body.element);
    }),
  );
  const dialog = openDialog("Versions", sections.reverse(), [button("Close", () => dialog.close())]);
}
