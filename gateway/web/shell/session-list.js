/** Lists of sessions, kept current by the list subscription. */

import { workspaceOf } from "../labels.js";
import { Paged } from "../paged.js";

/** @import { Client } from "/client/index.js" */
/** @import { Summary } from "/client/types.js" */
/**
 * @typedef {object} Filter Parameters of `session.list`.
 * @property {boolean} [archived]
 * @property {boolean} [pinned]
 * @property {string} [cwd]
 * @property {boolean} [noCwd]
 * @property {boolean} [topLevel]
 * @property {boolean} [subagents]
 * @property {string} [parentSessionId]
 */
/** @typedef {{onChange: () => void, shows?: (session: Summary) => boolean, polls?: boolean}} Options */

const SURPLUS = 200;

/**
 * @param {Summary} a
 * @param {Summary} b
 */
function newestFirst(a, b) {
  return b.updatedAt - a.updatedAt || (a.sessionId < b.sessionId ? -1 : 1);
}

/**
 * Sorts sessions and drops repeats, since one that came by notification may come again in a later page.
 * @param {Summary[]} sessions
 */
export function sortedNewestFirst(sessions) {
  return [...new Map(sessions.map((one) => [one.sessionId, one])).values()].sort(newestFirst);
}

/**
 * @param {Summary} session
 * @param {Filter} filter
 */
function passes(session, filter) {
  const { archived = false, pinned = session.pinned, parentSessionId = session.parentSessionId, cwd } = filter;
  if (cwd !== undefined && (session.cwd === null || workspaceOf(session.cwd) !== workspaceOf(cwd))) return false;
  if (filter.noCwd && session.cwd !== null) return false;
  if (session.relation === "subagent" ? filter.topLevel : filter.subagents) return false;
  return session.archived === archived && session.pinned === pinned && session.parentSessionId === parentSessionId;
}

/**
 * @param {Summary[]} sessions
 * @param {string} sessionId
 */
function without(sessions, sessionId) {
  const isOther = (/** @type {Summary} */ one) => one.sessionId !== sessionId;
  return sessions.every(isOther) ? sessions : sessions.filter(isOther);
}

/**
 * The sessions that pass a filter.
 * @extends {Paged<Summary>}
 */
export class SessionList extends Paged {
  #filter;
  #arrived = 0;

  /**
   * @param {Client} client
   * @param {Filter} filter
   * @param {Options} options
   */
  constructor(client, filter, { shows = () => true, ...options }) {
    super((cursor, limit) => client.call("session.list", { ...filter, cursor, limit }), {
      ...options,
      visible: (sessions) => sortedNewestFirst(sessions).filter(shows),
    });
    this.#filter = filter;
  }

  /** @param {Summary} session */
  changed(session) {
    if (!passes(session, this.#filter)) return this.removed(session.sessionId);
    const count = this.items.length;
    this.edit((sessions, last) => {
      const others = without(sessions, session.sessionId);
      // A session that sorts after the last one read is left out, because a later page will bring it.
      const isLater = last && last.sessionId !== session.sessionId && newestFirst(last, session) < 0;
      return isLater ? others : [...others, session];
    });
    // An import would pile up all of its sessions here. Reloading keeps only those that show.
    if (this.items.length > count && ++this.#arrived % SURPLUS === 0) void this.refresh();
  }

  /** @param {string} sessionId */
  removed(sessionId) {
    this.edit((sessions) => without(sessions, sessionId));
  }
}

/**
 * The subagents whose parent is missing, deleted or blank. Only the gateway can tell which those are.
 * @extends {Paged<Summary>}
 */
export class OrphanList extends Paged {
  /**
   * @param {Client} client
   * @param {Options} options
   */
  constructor(client, { shows = () => true, ...options }) {
    super((cursor, limit) => client.call("session.orphans", { cursor, limit }), {
      ...options,
      visible: (sessions) => sortedNewestFirst(sessions).filter(shows),
    });
  }

  /** @param {Summary} session */
  changed({ sessionId, relation }) {
    const isRelated = this.items.some((one) => [one.sessionId, one.parentSessionId].includes(sessionId));
    if (relation === "subagent" || isRelated || this.loading) void this.refresh();
  }

  /** @param {string} sessionId */
  removed(sessionId) {
    this.edit((sessions) => without(sessions, sessionId));
    void this.refresh();
  }
}
