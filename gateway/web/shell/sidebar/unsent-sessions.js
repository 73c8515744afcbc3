/** The sessions that hold something unsent. They may lie far down the list, so each is looked up by its id. */

import { hasUnsent, onUnsentChange, unsentSessionIds } from "../../unsent.js";

/** @import { Summary } from "/client/types.js" */

export class UnsentSessions {
  /** Null for a session that is gone, or is still being looked up. @type {Map<string, Summary | null>} */
  #sessions = new Map();
  #client;
  #onChange;

  /**
   * @param {import("/client/index.js").Client} client
   * @param {() => void} onChange
   */
  constructor(client, onChange) {
    this.#client = client;
    this.#onChange = onChange;
    onUnsentChange((sessionId) => {
      if (!hasUnsent(sessionId)) this.#sessions.delete(sessionId);
      else if (!this.#sessions.has(sessionId)) void this.#lookUp(sessionId);
      onChange();
    });
  }

  get sessions() {
    return [...this.#sessions.values()].filter((session) => session !== null);
  }

  reload() {
    for (const sessionId of unsentSessionIds()) void this.#lookUp(sessionId);
  }

  /** @param {Summary} session */
  changed(session) {
    this.#set(session.sessionId, session);
  }

  /** @param {string} sessionId */
  removed(sessionId) {
    this.#set(sessionId, null);
  }

  /** @param {string} sessionId */
  async #lookUp(sessionId) {
    if (!this.#sessions.has(sessionId)) this.#sessions.set(sessionId, null);
    const found = await this.#client.call("session.peek", { sessionId }).catch(() => null);
    this.#set(sessionId, found?.session ?? null);
  }

  /**
   * @param {string} sessionId
   * @param {Summary | null} session
   */
  #set(sessionId, session) {
    if (!this.#sessions.has(sessionId)) return;
    this.#sessions.set(sessionId, session);
    this.#onChange();
  }
}
