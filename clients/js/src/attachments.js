// The requests that move attachments.

import { RpcError } from "./errors.js";

const LINK = /^\/blobs\/[0-9a-f]{64}$/;

/** @typedef {(path: string, init: RequestInit) => Promise<Response>} Fetch Rejects unless the gateway agrees. */

/**
 * @param {Fetch} send
 * @param {import("./index.js").UploadSource} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<string>}
 */
export async function upload(send, body, signal) {
  if (typeof body === "string") return uploadFile(send, body, signal);
  const isBytes = body instanceof Blob || body instanceof ArrayBuffer || ArrayBuffer.isView(body);
  // `fetch` would turn any other value into text, and upload that.
  if (!isBytes && !(body instanceof ReadableStream) && !body?.[Symbol.asyncIterator]) {
    throw new TypeError("upload takes a Blob, bytes, a stream or a path");
  }
  // Unless redirects are ruled out, Node keeps a copy of the whole body in case it has to send it again.
  const init = { method: "POST", body, signal, duplex: "half", redirect: "error", window: null };
  return (await (await send("blobs", /** @type {RequestInit} */ (init))).json()).url;
}

/**
 * @param {Fetch} send
 * @param {string} url
 * @param {import("./index.js").DownloadOptions} options
 */
export async function download(send, url, { start = 0, end = Infinity, signal }) {
  if (!Number.isInteger(start) || start < 0 || !(end >= start)) {
    throw new RpcError("invalid_params", "start must be an integer, 0 or more, and end must not be before it");
  }
  if (url.startsWith("data:")) {
    const response = await fetch(url).catch(() => {
      throw new RpcError("invalid_params", "the data: URL cannot be decoded");
    });
    const bytes = await response.blob();
    return new Response(bytes.slice(start, Math.min(end, bytes.size)));
  }
  // Anyone who can write a block chooses its URL, so nothing but a link may be requested with the token.
  if (!LINK.test(url)) {
    throw new RpcError("invalid_params", `${url.slice(0, 100)} is not an attachment: expected /blobs/SHA256, or a data: URL`);
  }
  if (start === end) return new Response("");
  const whole = start === 0 && end === Infinity;
  const headers = whole ? undefined : { Range: `bytes=${start}-${end === Infinity ? "" : end - 1}` };
  const response = await send(url.slice(1), { headers, signal });
  if (response.ok) return response;
  await response.body?.cancel();
  return new Response(""); // The range starts past the end, so it is empty, as a slice would be.
}

/**
 * @param {Fetch} send
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
async function uploadFile(send, path, signal) {
  // The module is looked up and not imported, so that bundlers for the browser have nothing to resolve.
  const fs = /** @type {any} */ (globalThis).process?.getBuiltinModule?.("node:fs");
  if (!fs) throw new TypeError("uploading a path needs Node 20.16 or later: pass a Blob or a stream");
  const stream = (await fs.promises.open(path)).createReadStream({ highWaterMark: 2 ** 20 });
  try {
    return await upload(send, stream, signal);
  } catch (error) {
    throw stream.errored?.syscall ? stream.errored : error; // `fetch` reports a failed read as a failed connection.
  } finally {
    stream.destroy();
  }
}
