/** Finding hits, and showing each as a link. */

import { h } from "../../dom.js";
import { joined, shortDateOf, tailOf, titleOf, toolName } from "../../labels.js";
import { href } from "../../route.js";
import { PARTS } from "./filters.js";

/** @import { Client } from "/client/index.js" */
/** @import { Arguments, Hit } from "/client/types.js" */
/** @typedef {NonNullable<Arguments<"session.search">[0]>} Params */

const LEAD = 24;
const MOST_COUNTED = 1000;

/**
 * A page of hits. Those that are not in the history have an empty `messageId`.
 * @param {Client} client
 * @param {Params} params
 */
export async function findHits(client, params) {
  const page = await client.call("session.search", params);
  const summaries = page.items.filter((hit) => hit.in === "summary");
  await Promise.all(
    summaries.map(async (hit) => {
      const place = { sessionId: hit.sessionId, messageId: hit.messageId, before: 0, after: 0 };
      await client.call("history.window", { ...place, attachments: "links" }).catch(() => (hit.messageId = ""));
    }),
  );
  return page;
}

/** @param {number} count */
function countOf(count) {
  return count < MOST_COUNTED ? count.toLocaleString() : `${MOST_COUNTED.toLocaleString()}+`;
}

/**
 * The snippet with its matches marked, cut to start near the first match so that a narrow column shows it.
 * @param {Hit} hit
 */
function highlight({ snippet, matches }) {
  const points = [...snippet]; // The match ranges count code points, not UTF-16 units.
  const first = matches[0]?.[0] ?? 0;
  const space = points.indexOf(" ", Math.max(0, first - LEAD));
  let at = first <= LEAD ? 0 : space >= 0 && space < first ? space + 1 : first - LEAD;
  /** @type {(Node | string)[]} */
  const parts = at ? ["…"] : [];
  for (const [start = 0, end = 0] of matches) {
    parts.push(points.slice(at, start).join(""), h("mark", null, points.slice(start, end).join("")));
    at = end;
  }
  return [...parts, points.slice(at).join("")];
}

/** @param {Hit} hit */
function linkTo({ sessionId, messageId, snippet, matches }) {
  if (!messageId) return href({ session: sessionId });
  const points = [...snippet];
  const texts = matches.map(([start, end]) => points.slice(start, end).join(""));
  return href({ session: sessionId, message: messageId, mark: [...new Set(texts)] });
}

/** @param {Hit} hit */
function snippetOf(hit) {
  return h("span", { class: "hit-text" }, h("em", null, PARTS.get(hit.in)?.[1]), " ", h("bdi", null, highlight(hit)));
}

/**
 * A session's best hit, under the session's title.
 * @param {Hit} hit
 */
export function leadingHit(hit) {
  const [isTitle, count = 1] = [hit.in === "title", hit.count];
  const title = h("strong", { class: isTitle ? null : "clip", dir: "auto" }, isTitle ? highlight(hit) : titleOf(hit));
  const badge = h("span", { class: "hit-count" }, `${countOf(count)} ${count === 1 ? "hit" : "hits"}`);
  const details = [shortDateOf(hit.time), hit.cwd && tailOf(hit.cwd), toolName(hit.tool), hit.archived && "Archived"];
  return h(
    "a",
    { class: "hit", href: linkTo(hit) },
    h("span", { class: "hit-title" }, title, badge),
    h("small", { class: "clip" }, joined(details)),
    isTitle ? null : snippetOf(hit),
  );
}

/** @param {Hit} hit */
export function otherHit(hit) {
  return h("a", { class: "hit other", href: linkTo(hit) }, snippetOf(hit));
}
