// What a tool call asks for. Every agent names its tools differently, so this goes by the shape of the arguments.

import { diff } from "./diff.js";

/**
 * @typedef {object} Arguments
 * @property {string} [command]
 * @property {string} [path]
 * @property {string[]} patches
 * @property {[string, string][]} rest Every argument that the other fields do not show, so that none is hidden.
 */
/** @typedef {Record<string, unknown>} Fields */

const PATH = ["file_path", "filePath", "path", "absolute_path"];
const OLD_TEXT = ["old_string", "oldString", "old_str", "old_text", "oldText"];
const NEW_TEXT = ["new_string", "newString", "new_str", "new_text", "newText"];
const WHOLE_TEXT = ["content", "contents", "file_text"];
const COMMAND = ["command", "cmd", "commands"];
const PATCH = /^(\*\*\* Begin Patch|diff --git |--- .*\n\+\+\+ |@@ )/;
const HERE_DOCUMENT = /^apply_patch\s*<<\s*(['"])(\w+)\1\n((?:(?!\2\n).*\n)*)\2\s*$/;
const PATCHED_FILE = /^(?:\*\*\* \w+ File: |\+\+\+ (?:b\/)?)(.+)/m;
const SEARCH_AND_REPLACE = /^[-<]{3,} SEARCH\n([^]*?)^={3,}\n([^]*?)^[+>]{3,} REPLACE$/gm;

/** @param {unknown} value @returns {value is Fields} */
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
/** @param {unknown} value @returns {value is string[]} */
const isWords = (value) => Array.isArray(value) && value.every((word) => typeof word === "string");
/** @param {Fields} fields @param {string[]} names */
const nameOfText = (fields, names) => names.find((name) => typeof fields[name] === "string");

/**
 * Removes the first of these fields that holds text, and returns the text.
 * @param {Fields} fields
 * @param {string[]} names
 */
function take(fields, names) {
  const name = nameOfText(fields, names);
  if (name === undefined) return undefined;
  const text = String(fields[name]);
  delete fields[name];
  return text;
}

/**
 * Removes an old and a new text, and returns their diff. If that would show nothing, as when only line endings change,
 * they stay, to be shown as they are.
 * @param {Fields} fields
 * @param {string[]} newNames
 */
function takeReplacement(fields, newNames) {
  const left = { ...fields };
  const [old, now] = [take(left, OLD_TEXT), take(left, newNames)];
  const patch = now === undefined ? "" : diff(old ?? "", now);
  if (!/^[+-]/m.test(patch)) return [];
  take(fields, OLD_TEXT);
  take(fields, newNames);
  return [patch];
}

/** The patches that one argument is, if it is nothing else. @param {unknown} value @returns {string[]} */
function patchesIn(value) {
  // Codex may give its patch to the command `apply_patch`, as an argument or in a here-document.
  if (isWords(value)) return value.length === 2 && value[0] === "apply_patch" ? patchesIn(value[1]) : [];
  if (Array.isArray(value) && value.every(isObject)) return patchesOfEdits(value);
  if (typeof value !== "string") return [];
  const patch = value.match(HERE_DOCUMENT)?.[3] ?? value;
  if (PATCH.test(patch)) return [patch.trimEnd()];
  if (value.replace(SEARCH_AND_REPLACE, "").trim()) return [];
  return [...value.matchAll(SEARCH_AND_REPLACE)].map(([, old, now]) => diff(old, now));
}

/** @param {Fields[]} edits */
function patchesOfEdits(edits) {
  const patches = [];
  for (const { ...edit } of edits) {
    const path = take(edit, PATH);
    const [patch] = takeReplacement(edit, NEW_TEXT);
    if (!patch) return [];
    const options = Object.keys(edit).length ? `@@ ${JSON.stringify(edit)}\n` : "";
    patches.push(`${path === undefined ? "" : `*** Update File: ${path}\n`}${options}${patch}`);
  }
  return patches;
}

/** @param {Fields} fields @param {boolean} hasPath */
function takePatches(fields, hasPath) {
  const patches = takeReplacement(fields, hasPath ? [...NEW_TEXT, ...WHOLE_TEXT] : NEW_TEXT);
  for (const [name, value] of Object.entries(fields)) {
    const found = patchesIn(value);
    if (found.length) delete fields[name];
    patches.push(...found);
  }
  return patches;
}

/** @param {string[]} words */
function commandLine(words) {
  const isScript = words.length === 3 && /^(\/(usr\/)?bin\/)?(ba|z)?sh$/.test(words[0]) && /^-l?c$/.test(words[1]);
  const quoted = (/** @type {string} */ word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return isScript ? words[2] : words.map(quoted).join(" ");
}

/** @param {Fields} fields */
function takeCommand(fields) {
  for (const name of COMMAND) {
    const value = fields[name];
    if (isWords(value)) fields[name] = name === "commands" ? value.join("\n") : commandLine(value);
  }
  return take(fields, COMMAND);
}

/**
 * JavaScript would round a long number, such as an id, and the page would then show another one.
 * @param {string} _name
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_name, value, context) {
  return typeof value === "number" && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;
}

/** @param {string} text @returns {Fields} */
function fieldsOf(text) {
  try {
    const value = JSON.parse(text, keepDigits);
    if (text.trimStart().startsWith("{")) return value;
  } catch {
    // A tool may take free text, and a reply that was cut off leaves half of its JSON.
  }
  return text.trim() ? { input: text } : {};
}

/** @param {string} text A call's `arguments`. @returns {Arguments} */
export function readArguments(text) {
  const fields = fieldsOf(text);
  const path = take(fields, PATH);
  const patches = takePatches(fields, path !== undefined);
  // Beside a path, `command` is an editor's verb, such as "view".
  const command = path === undefined ? takeCommand(fields) : undefined;
  /** @type {[string, string][]} */
  const rest = Object.entries(fields).map(([name, value]) => [
    name,
    typeof value === "string" && value ? value : JSON.stringify(value, null, 2),
  ]);
  return { command, path: path ?? patches[0]?.match(PATCHED_FILE)?.[1], patches, rest };
}
