/**
 * Stores the token. It is private to one tab until the gateway accepts it, and is only then shared with the others,
 * so that a stale link cannot sign them out.
 */

import { authorization } from "/client/tokens.js";

/** @typedef {{token: string, route: string}} Reading A token, and the fragment that is left without it. */

const KEY = "sessiongate.token";
const CHECK_TIMEOUT_MS = 3000;

/**
 * Move a token out of the address bar. Resolves to whether there was one.
 * @param {string} [fallback] The fragment to show if the link has nothing but the token.
 */
export async function takeLinkToken(fallback = "") {
  const readings = readingsOf(location.hash);
  if (!readings.length) return false;
  /** @param {Reading} reading */
  const show = ({ route }) => history.replaceState(null, "", route || fallback || location.pathname);
  show(readings[0]);
  const chosen = await offerToken(readings);
  if (chosen !== readings[0]) show(chosen);
  return true;
}

/** @param {string} text A token, or a link that has one. */
export async function takePastedToken(text) {
  await offerToken([...readingsOf(text.replace(/^[^#]*/, "")), { token: text, route: "" }]);
}

export function findToken() {
  return sessionStorage.getItem(KEY) || localStorage.getItem(KEY);
}

/** @param {string} token One that the gateway has accepted. */
export function keepToken(token) {
  localStorage.setItem(KEY, token);
  sessionStorage.removeItem(KEY);
}

/** Forgets this tab's token, and tells when another tab has one that works. @param {() => void} then */
export function awaitToken(then) {
  sessionStorage.removeItem(KEY);
  addEventListener("storage", (event) => event.key === KEY && then());
}

/** Whether another tab has been given a different token for the same user. @param {string} token */
export function hasRenewal(token) {
  const shared = localStorage.getItem(KEY);
  return !!shared && shared !== token && userOf(shared) === userOf(token);
}

/** A JWT's subject, or "" for the shared token. It is the gateway that checks the signature. @param {string} token */
export function userOf(token) {
  try {
    const payload = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    const { sub } = JSON.parse(new TextDecoder().decode(Uint8Array.from(payload, (byte) => byte.charCodeAt(0))));
    return typeof sub === "string" ? sub.toWellFormed() : "";
  } catch {
    return "";
  }
}

/**
 * A link that was written by hand may not escape its token, so `+` is never a space, and there may be several readings:
 * `%41` is an escape or is itself, and `&a=b` is a parameter or more of the token.
 * @param {string} fragment
 * @returns {Reading[]}
 */
function readingsOf(fragment) {
  const match = /^#(?:(.*?)&)??token=(.*?)(?:&(\w+=.*))?$/.exec(fragment);
  if (!match) return [];
  const [, before, token, after] = match;
  /** @param {string} text @param {string[]} rest */
  const read = (text, ...rest) => {
    const route = rest.filter(Boolean).join("&");
    return [...new Set([unescaped(text), asTyped(text)])].map((token) => ({ token, route: route && `#${route}` }));
  };
  return [...read(token, before, after), ...(after ? read(`${token}&${after}`, before) : [])];
}

/** @param {string} text */
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return asTyped(text);
  }
}

/** Undoes only the escapes that a browser itself adds to a fragment. @param {string} text */
const asTyped = (text) => text.replace(/%(20|22|3C|3E|60)/g, (escape) => decodeURIComponent(escape));

/** Has this tab try the reading that the gateway accepts, or else the first. @param {Reading[]} readings */
async function offerToken(readings) {
  sessionStorage.setItem(KEY, readings[0].token); // A reload during the check must not lose it.
  const accepted = readings.length > 1 ? await Promise.all(readings.map(({ token }) => isAccepted(token))) : [];
  const reading = readings.find((_, at) => accepted[at]) ?? readings[0];
  sessionStorage.setItem(KEY, reading.token);
  return reading;
}

/** @param {string} token */
async function isAccepted(token) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "gateway.status" });
  const headers = { Authorization: authorization(token) };
  const signal = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  return (await fetch("/rpc", { method: "POST", body, headers, signal }).catch(() => null))?.ok;
}
