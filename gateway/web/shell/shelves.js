/** The archive page and the trash page. */

import { h, toast } from "../dom.js";
import { archive, sessionMenu } from "./actions.js";
import { ask, button, menuButton } from "../controls.js";
import { dateOf, titleOf } from "./labels.js";
import { Paged } from "./paged.js";
import { go, href } from "../route.js";
import { SessionList } from "./session-list.js";

/** @typedef {import("/client/index.js").Client} Client */
/** @typedef {import("/client/types.js").Summary} Summary */
/** @typedef {import("/client/types.js").TrashItem} Deleted */

/**
 * A list that the notifications of the list subscription keep up to date.
 * @typedef {Pick<SessionList, "reload" | "changed" | "removed" | "close">} Follower
 */

/**
 * @param {HTMLElement} name
 * @param {(string | null)[]} details
 * @param {HTMLElement[]} buttons
 */
function entry(name, details, ...buttons) {
  const small = h("small", { class: "clip" }, details.filter(Boolean).join(" · "));
  return h("li", null, h("div", null, name, small), h("span", null, buttons));
}

/**
 * @param {Client} client
 * @param {HTMLElement} root
 * @returns {Follower}
 */
export function showArchive(client, root) {
  const note = h("p");
  const entries = h("ul");
  const row = (/** @type {Summary} */ session) =>
    entry(
      h("a", { class: "clip", href: href({ session: session.sessionId }) }, titleOf(session)),
      [dateOf(session.updatedAt), session.cwd],
      button("Unarchive", () => archive(client, session.sessionId, false)),
      menuButton(`Actions for ${titleOf(session)}`, () => sessionMenu(client, session)),
    );
  let drawn = "";
  const list = new SessionList(client, { archived: true, hideBlank: false }, () => {
    const { sessions } = list;
    if (drawn === (drawn = JSON.stringify(sessions))) return;
    note.textContent = sessions.length ? "Search still finds these sessions." : "Nothing is archived.";
    entries.replaceChildren(...sessions.map(row));
  });
  root.append(h("div", { class: "shelf" }, h("div", { class: "shelf-top" }, note), entries, list.moreButton));
  void list.reload();
  return list;
}

/**
 * @param {Client} client
 * @param {HTMLElement} root
 * @returns {Follower}
 */
export function showTrash(client, root) {
  /** @param {Deleted} deleted */
  async function restore({ session: { sessionId }, deletedAt }) {
    await client.call("session.restore", { sessionId, deletedAt });
    toast("Restored", { action: "Open", onAction: () => go({ session: sessionId }) });
    await list.reload();
  }

  /** @param {Deleted} deleted */
  async function purge({ session }) {
    const { sessionId } = session;
    const warning = `Every deleted copy of “${titleOf(session)}” will be erased. This cannot be undone.`;
    if (!(await ask("Delete forever?", warning, "Delete forever", "danger"))) return;
    await client.call("trash.empty", { sessionId });
    await list.reload();
  }

  async function empty() {
    const warning = "Every session in the trash will be erased. This cannot be undone.";
    if (!(await ask("Empty the trash?", warning, "Empty trash", "danger"))) return;
    await client.call("trash.empty", {});
    await list.reload();
  }

  const note = h("p");
  const entries = h("ul");
  const emptyButton = button("Empty trash", empty, "danger");
  emptyButton.hidden = true;
  const row = (/** @type {Deleted} */ deleted) =>
    entry(
      h("span", { class: "clip" }, titleOf(deleted.session)),
      [`Deleted ${dateOf(deleted.deletedAt)}`, deleted.session.cwd],
      button("Restore", () => restore(deleted)),
      button("Delete forever", () => purge(deleted), "danger"),
    );
  /** @type {Paged<Deleted>} */
  const list = new Paged(
    (cursor) => client.call("trash.list", { cursor }),
    () => {
      note.textContent = list.items.length ? "Deleted sessions stay here until you erase them." : "The trash is empty.";
      emptyButton.hidden = !list.items.length;
      entries.replaceChildren(...list.items.map(row));
    },
  );
  const top = h("div", { class: "shelf-top" }, note, emptyButton);
  root.append(h("div", { class: "shelf" }, top, entries, list.moreButton));
  void list.reload();
  return {
    reload: () => list.reload(),
    changed: ({ sessionId }) => void (list.items.some((one) => one.session.sessionId === sessionId) && list.reload()),
    removed: () => void list.reload(),
    close: () => list.close(),
  };
}
