// Brings a search hit into view: unfolds what holds the words, and marks them.

import { h } from "../../dom.js";
import { expandExcerpts } from "../message/folds.js";

/** @import { Part } from "../message/parts.js" */

const MOST_MARKS = 500;

/** The longest comes first, so that it wins over a term that it contains. @param {string[]} terms */
function patternOf(terms) {
  const escaped = (/** @type {string} */ term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return new RegExp(
    terms
      .toSorted((a, b) => b.length - a.length)
      .map(escaped)
      .join("|"),
    "giu",
  );
}

/** A match may span several text nodes, as in highlighted code. @param {Element} root @param {RegExp} pattern */
function markMatches(root, pattern) {
  /** @type {{node: Text, start: number}[]} */
  const pieces = [];
  let text = "";
  for (const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT); walker.nextNode();) {
    const node = /** @type {Text} */ (walker.currentNode);
    if (node.parentElement?.closest(".fold-hint, .code-bar, button, math")) continue;
    pieces.push({ node, start: text.length });
    text += node.data;
  }
  // Going backwards leaves the offsets of the earlier matches as they are.
  for (const { 0: found, index } of [...text.matchAll(pattern)].slice(0, MOST_MARKS).reverse()) {
    for (const { node, start } of pieces) {
      const [from, to] = [Math.max(0, index - start), Math.min(node.length, index + found.length - start)];
      if (from >= to) continue;
      const range = new Range();
      range.setStart(node, from);
      range.setEnd(node, to);
      range.surroundContents(h("mark"));
    }
  }
}

/**
 * Resolves to the element that should be scrolled to, if the message has any.
 * @param {Part[]} parts Those of one message.
 * @param {string[]} terms
 */
export async function reveal(parts, terms) {
  const elements = [...new Set(parts.map((part) => part.element))];
  await Promise.all(parts.map((part) => part.open?.()));
  const words = terms.filter((term) => term.trim());
  for (const element of words.length ? elements : []) {
    expandExcerpts(element);
    markMatches(element, patternOf(words));
  }
  const marks = elements.flatMap((element) => [...element.querySelectorAll("mark")]);
  const folds = elements.flatMap((element) => [element, ...element.querySelectorAll("details")]);
  for (const fold of marks.length ? folds : []) {
    if (fold instanceof HTMLDetailsElement) fold.open = Boolean(fold.querySelector("mark"));
  }
  elements[0]?.closest(".message")?.classList.add("sought");
  // A short word may occur all over the message, so the longest match says best where the hit is.
  const longest = marks.toSorted((a, b) => (b.textContent?.length ?? 0) - (a.textContent?.length ?? 0))[0];
  return longest ?? elements[0]?.closest(".message") ?? undefined;
}
