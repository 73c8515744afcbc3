/** The pages that list sessions: the archive, a session's subagents, and the trash. */

import { ask, button, menuButton } from "../controls.js";
import { arrange, h } from "../dom.js";
import { dateOf, joined, titleOf, toolName } from "../labels.js";
import { Paged } from "../paged.js";
import { Kept, keepingFocus } from "../redraw.js";
import { go, href } from "../route.js";
import { toast } from "../toasts.js";
import { dropUnsent, unsentSessionIds } from "../unsent.js";
import { archive, sessionMenu } from "./actions.js";
import { SessionList } from "./session-list.js";

/** @import { Client } from "/client/index.js" */
/** @import { Summary, TrashItem } from "/client/types.js" */
/**
 * @typedef {object} Follower Something that the notifications of the list subscription keep up to date.
 * @property {() => unknown} reload
 * @property {(session: Summary) => void} changed
 * @property {(sessionId: string) => void} removed
 * @property {() => unknown} [trashChanged]
 * @property {() => void} close
 */

/**
 * @param {HTMLElement} name
 * @param {(string | null)[]} details
 * @param {HTMLElement[]} buttons
 */
function entry(name, details, buttons) {
  return h("li", null, h("div", null, name, h("small", { class: "clip" }, joined(details))), h("span", null, buttons));
}

/**
 * Mounts a list, and returns the function that draws it.
 * @template T
 * @param {HTMLElement} root
 * @param {(item: T) => HTMLElement} row
 * @returns {(list: Paged<T>, note: string, buttons?: HTMLElement[]) => void}
 */
function shelf(root, row) {
  const [text, top, entries] = [h("p"), h("div", { class: "shelf-top" }), h("ul")];
  const element = root.appendChild(h("div", { class: "shelf" }));
  /** @type {Kept<HTMLElement>} */
  const rows = new Kept();
  return (list, note, buttons = []) =>
    keepingFocus(element, () => {
      if (!list.loaded) return;
      text.textContent = note;
      arrange(top, [text, ...buttons]);
      arrange(entries, [...new Set(list.shown.map((item) => rows.get(JSON.stringify(item), () => row(item))))]);
      arrange(element, [top, entries, ...list.more]);
      rows.sweep();
    });
}

/**
 * @param {Client} client
 * @param {HTMLElement} root
 * @param {import("./session-list.js").Filter} filter
 * @param {{some: string, none: string}} notes
 */
function showSessions(client, root, filter, { some, none }) {
  const draw = shelf(root, (/** @type {Summary} */ session) =>
    entry(
      h("a", { class: "clip", dir: "auto", href: href({ session: session.sessionId }) }, titleOf(session)),
      [dateOf(session.updatedAt), toolName(session.tool), session.cwd],
      [
        ...(session.archived ? [button("Unarchive", () => archive(client, session.sessionId, false))] : []),
        menuButton(`Actions for ${titleOf(session)}`, () => sessionMenu(client, session)),
      ],
    ),
  );
  /** @type {SessionList} */
  const list = new SessionList(client, filter, { onChange: () => draw(list, list.items.length ? some : none) });
  void list.reload();
  return list;
}

/**
 * @param {Client} client
 * @param {HTMLElement} root
 * @returns {Follower}
 */
export function showArchive(client, root) {
  const notes = { some: "Search still finds these sessions.", none: "Nothing is archived." };
  return showSessions(client, root, { archived: true }, notes);
}

/**
 * @param {Client} client
 * @param {HTMLElement} root
 * @param {string} parentSessionId
 * @returns {Follower}
 */
export function showSubagents(client, root, parentSessionId) {
  const notes = { some: "The session started these subagents.", none: "The session has no subagents." };
  return showSessions(client, root, { subagents: true, parentSessionId }, notes);
}

/**
 * Erase what is in the trash, or only what has one id, together with what was typed in it but never sent.
 * @param {Client} client
 * @param {string} [sessionId]
 */
async function erase(client, sessionId) {
  const drafted = unsentSessionIds().filter((id) => !sessionId || id === sessionId);
  const find = (/** @type {string} */ prefix) => client.call("session.ids", { prefix, limit: 1 });
  // Offline, a read would wait for the connection, whereas the write fails at once and says why.
  const found = client.state === "open" ? await Promise.all(drafted.map(find)) : [];
  await client.call("trash.empty", { sessionId });
  for (const [at, id] of drafted.entries()) {
    // A session that is in use may have the same id, and then the draft is its own.
    if (found[at]?.trashed[0] === id && found[at].present[0] !== id) dropUnsent(id);
  }
}

/** @param {number | null} days */
function retentionNote(days) {
  if (!days) return "Deleted sessions stay here until you erase them.";
  return `Deleted sessions are erased for good after ${days === 1 ? "a day" : `${days.toLocaleString()} days`}.`;
}

/**
 * @param {Client} client
 * @param {HTMLElement} root
 * @returns {Follower}
 */
export function showTrash(client, root) {
  /** @param {TrashItem} deleted */
  async function restore({ session: { sessionId }, deletedAt }) {
    await client.call("session.restore", { sessionId, deletedAt });
    toast("Restored", { action: "Open", onAction: () => go({ session: sessionId }) });
    await list.reload();
  }

  /** @param {TrashItem} deleted */
  async function purge({ session }) {
    const warning = `Every deleted copy of “${titleOf(session)}” will be erased. This cannot be undone.`;
    if (!(await ask("Delete forever?", warning, "Delete forever", "danger"))) return;
    await erase(client, session.sessionId);
    await list.reload();
  }

  async function empty() {
    const warning = "Every session in the trash will be erased. This cannot be undone.";
    if (!(await ask("Empty the trash?", warning, "Empty trash", "danger"))) return;
    await erase(client);
    await list.reload();
  }

  const emptyButton = button("Empty trash", empty, "danger");
  const draw = shelf(root, (/** @type {TrashItem} */ deleted) =>
    entry(
      h("span", { class: "clip", dir: "auto" }, titleOf(deleted.session)),
      [`Deleted ${dateOf(deleted.deletedAt)}`, deleted.session.cwd],
      [button("Restore", () => restore(deleted)), button("Delete forever", () => purge(deleted), "danger")],
    ),
  );
  let note = "";
  /** @type {Paged<TrashItem>} */
  const list = new Paged(
    async (cursor, limit) => {
      const page = await client.call("trash.list", { cursor, limit });
      note = retentionNote(page.trashDays);
      return page;
    },
    { onChange: () => (list.items.length ? draw(list, note, [emptyButton]) : draw(list, "The trash is empty.")) },
  );
  void list.reload();
  return { reload: list.refresh, trashChanged: list.refresh, changed() {}, removed() {}, close: () => list.close() };
}
