// The list of all of a session's branches. It also reaches those whose pager is inside another branch.

import { button, openDialog } from "../../controls.js";
import { arrange, h } from "../../dom.js";
import { dateOf, joined } from "../../labels.js";
import { Paged } from "../../paged.js";
import { Kept } from "../../redraw.js";
import { labelOf } from "./branches.js";
import { messageCount } from "./marks.js";

/** @import { Branch } from "/client/types.js" */

/** @param {import("../history.js").History} history @param {(seq: number) => unknown} showBranch */
export function showBranchList(history, showBranch) {
  const entries = h("ol");
  const note = h("p", { class: "aside", role: "status" }, "Loading…");
  const content = h("div", { class: "outline" }, note);
  /** @type {Kept<HTMLElement>} */
  const drawn = new Kept();

  /** @param {Branch} branch */
  function entry(branch) {
    const onclick = () => {
      dialog.close();
      showBranch(branch.seq);
    };
    const details = joined([labelOf(branch), messageCount(branch.count), dateOf(branch.time)]);
    const text = h("span", { dir: "auto" }, branch.preview || "(no text)");
    return h("li", null, h("button", { type: "button", onclick }, text, h("small", null, details)));
  }

  const onChange = () => {
    note.textContent = list.items.length ? "" : "Nothing has been taken out of this session.";
    arrange(
      entries,
      list.shown.map((branch) => drawn.get(String(branch.seq), () => entry(branch))),
    );
    arrange(content, [note, entries, ...list.more]);
  };
  /** @type {Paged<Branch>} */
  const list = new Paged((cursor, limit) => history.branches(cursor ?? null, limit), { onChange });
  const dialog = openDialog("All branches", [content], [button("Close", () => dialog.close())]);
  dialog.addEventListener("close", () => list.close());
  return list.reload();
}
