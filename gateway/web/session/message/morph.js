// Redrawing a reply as it grows, without losing what the reader has selected, scrolled, opened or is pressing.

/** A fold that the reader has opened stays open, although the new markup has it closed. */
const KEPT_ATTRIBUTE = "open";

/** @param {Element} old @param {Element} fresh */
function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (name !== KEPT_ATTRIBUTE && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
}

/**
 * A selection survives an edit that comes after it, so only the end that differs is replaced.
 * @param {Text} old
 * @param {string} text
 */
function patchText(old, text) {
  const { data } = old;
  let same = 0;
  while (same < data.length && data[same] === text[same]) same++;
  old.replaceData(same, data.length - same, text.slice(same));
}

/**
 * Makes `old` look like `fresh`, keeping every node that it can. `fresh` is used up.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  patchAttributes(old, fresh);
  const [kept, wanted] = [[...old.childNodes], [...fresh.childNodes]];
  for (const [at, node] of wanted.entries()) {
    const current = kept[at];
    if (!current) old.append(node);
    else if (current.nodeName !== node.nodeName) current.replaceWith(node);
    // A button keeps its own content, such as the tick that says "copied".
    else if (current.isEqualNode(node) || current instanceof HTMLButtonElement) continue;
    else if (current instanceof Text) patchText(current, node.textContent ?? "");
    else morph(/** @type {Element} */ (current), /** @type {Element} */ (node));
  }
  for (const extra of kept.slice(wanted.length)) extra.remove();
}
