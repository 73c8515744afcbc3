/** The sessions that pass a filter, kept current by the list subscription. */

import { Paged } from "./paged.js";

/** @typedef {import("/client/types.js").Summary} Summary */

/**
 * @param {Summary} a
 * @param {Summary} b
 */
export function newestFirst(a, b) {
  return b.updatedAt - a.updatedAt || (a.sessionId < b.sessionId ? -1 : 1);
}

/** @extends {Paged<Summary>} */
export class SessionList extends Paged {
  #filter;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {{archived: boolean, pinned?: boolean, hideBlank: boolean, limit?: number}} filter
   * @param {() => void} onChange
   */
  constructor(client, filter, onChange) {
    super((cursor) => client.call("session.list", { ...filter, cursor }), onChange);
    this.#filter = filter;
  }

  /** Sorts the sessions and drops repeats, since one that came by notification may come again in a later page. */
  get sessions() {
    return [...new Map(this.items.map((one) => [one.sessionId, one])).values()].sort(newestFirst);
  }

  /** @param {Summary} session */
  changed(session) {
    const { archived, pinned = session.pinned, hideBlank } = this.#filter;
    const passes = session.archived === archived && session.pinned === pinned && !(hideBlank && session.blank);
    this.edit((items) => {
      const others = items.filter((one) => one.sessionId !== session.sessionId);
      // A session that sorts after all the loaded ones is left out, because a later page will bring it.
      const isNew = others.length === items.length;
      const later = this.cursor && isNew && items.every((one) => newestFirst(one, session) < 0);
      return passes && !later ? [...others, session] : others;
    });
  }

  /** @param {string} sessionId */
  removed(sessionId) {
    this.edit((items) => items.filter((one) => one.sessionId !== sessionId));
  }
}
