import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { createReadStream, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import WebSocket from "ws";
import { Gateway, meddled, startGateway, until } from "./gateway.js";

const { gateway, connect } = await startGateway();

async function begin(client) {
  const { sessionId } = (await client.call("session.create")).session;
  await client.call("session.prompt", { sessionId, content: "hello" });
  const append = (type, data, opId) => client.call("session.append", { sessionId, opId, events: [{ type, turn: 1, data }] });
  const say = (text, opId) => append("assistant/chunk", { messageId: "a", kind: "text", text }, opId);
  const draft = async () => (await client.call("session.open", { sessionId })).drafts[0]?.text;
  return { sessionId, append, say, draft };
}

test("the types list every method of the gateway", async (t) => {
  const types = readFileSync(new URL("../src/types.d.ts", import.meta.url), "utf8");
  const typed = Array.from(types.matchAll(/^ {2}"(\w+\.\w+)": \[/gm), (match) => match[1]);
  const { methods } = await connect(t).call("rpc.discover");
  assert.deepEqual(typed.sort(), methods.map((method) => method.name).sort());
});

test("a wrong or unsendable token is not an outage", async (t) => {
  for (const [token, message] of [["wrong", /refused the token/], ["wröng/=", /refused the token/], ["a\nb", /control/]]) {
    const client = connect(t, { token });
    await assert.rejects(client.call("gateway.status"), { kind: "unauthorized", message });
    assert.equal(client.state, "unauthorized");
  }
});

test("any token that works in a header works in the WebSocket, and an ordinary one is not encoded", async (t) => {
  const odd = new Gateway();
  writeFileSync(join(odd.data, "token"), 'abc/def+ghi==, "ü"?>~');
  await odd.start();
  t.after(() => odd.remove());
  const forms = [];
  class Recorded extends WebSocket {
    constructor(url, protocols) {
      super(url, protocols);
      forms.push(protocols[1].split(".")[0]);
    }
  }
  for (const { url, token } of [gateway, odd]) {
    const client = connect(t, { url, token, WebSocket: Recorded });
    const { sessionId } = (await client.call("session.create")).session;
    assert.ok((await client.exportSession(sessionId, "events")).ok);
  }
  assert.deepEqual(forms, ["bearer", "bearer-base64url"]);
});

test("a request over a limit is refused locally", async (t) => {
  const client = connect(t);
  await assert.rejects(client.call("session.create", { title: "é".repeat(2 ** 25) }), { kind: "too_large" });
  const meta = JSON.parse('{"a":'.repeat(200) + "1" + "}".repeat(200));
  await assert.rejects(client.call("session.create", { meta }), { kind: "invalid_params", code: null });
});

test("split emoji are joined, and other lone halves replaced", async (t) => {
  const client = connect(t);
  const { sessionId, append, say } = await begin(client);
  await Promise.all([say("\ud83d"), say("\ude00", "op"), say("\ude00", "op"), say(" \udc00 \\ud83d \ud83d")]);
  await append("turn/end", { status: "completed" });
  const { items } = await client.call("history.page", { sessionId });
  assert.equal(items[1].message.content[0].text, "😀 \ufffd \\ud83d \ufffd");
  assert.match(await (await client.exportSession(sessionId)).text(), /😀/);
});

test("a silent connection is replaced, and only safe writes are repeated", async (t) => {
  const deafen = new Set(["session.create", "session.prompt", "session.fork", "session.delete"]);
  const WebSocket = meddled((socket, [call]) => {
    if (deafen.delete(call.method)) socket.onmessage = null;
  });
  const client = connect(t, { WebSocket, heartbeatMs: 100 });
  const count = async () => (await client.call("gateway.status")).sessions;
  const before = await count();
  const { sessionId } = await begin(client);
  assert.equal((await client.call("session.fork", { sessionId })).session.parentSessionId, sessionId);
  assert.equal(await count(), before + 2);
  await assert.rejects(client.call("session.delete", { sessionId }), { kind: "outcome_unknown" });
});

test("writes keep their order after a storage error, and fail together if it lasts", async (t) => {
  let refusals = 0;
  const WebSocket = meddled((socket, calls) => {
    if (calls[0].method !== "session.append" || refusals-- <= 0) return false;
    const replies = calls.map(({ id }) => ({ id, error: { code: -32007, message: "full", data: { kind: "storage" } } }));
    return setImmediate(() => socket.onmessage({ data: JSON.stringify(replies) }));
  });
  const { say, draft } = await begin(connect(t, { WebSocket }));
  refusals = 2;
  const early = [say("a"), say("b")];
  await until(() => refusals < 2);
  await Promise.all([...early, say("c")]);
  refusals = Infinity;
  await Promise.all([say("d"), say("e")].map((call) => assert.rejects(call, { kind: "storage" })));
  assert.equal(await draft(), "abc");
});

for (const signal of ["SIGTERM", "SIGKILL"]) {
  test(`nothing is missing or doubled after ${signal} in mid-stream`, async (t) => {
    const client = connect(t);
    const { sessionId, say, draft } = await begin(client);
    const seen = [[], []];
    let resets = 0;
    let closed;
    const follow = (seqs) =>
      client.subscribe(sessionId, -1, {
        onEvents: (events) => seqs.push(...events.map((event) => event.seq)),
        onClosed: (error) => (closed = error.kind),
      });
    client.subscribeList({ onReset: () => resets++ });
    follow(seen[0]);
    const words = Array.from({ length: 2000 }, (_, index) => `${index} `);
    const writes = words.map((word) => say(word));
    await writes[0];
    follow(seen[1]);
    await gateway.stop(signal);
    await gateway.start();
    const { seq } = (await Promise.all(writes)).at(-1);
    await until(() => resets === 2 && seen.every((seqs) => seqs.at(-1) === seq));
    for (const seqs of seen) assert.deepEqual(seqs, [...Array(2002).keys()]);
    assert.equal(await draft(), words.join(""));
    await client.call("session.delete", { sessionId });
    await until(() => closed === "not_found");
  });
}

const BYTES = randomBytes(300_000);
const LINK = `/blobs/${createHash("sha256").update(BYTES).digest("hex")}`;
const DATA_URL = `data:image/png;base64,${BYTES.toString("base64")}`;

test("every kind of source is uploaded, and a range is a slice", async (t) => {
  const client = connect(t);
  const path = join(gateway.data, "photo");
  writeFileSync(path, BYTES);
  for (const source of [BYTES, new Blob([BYTES]), new Blob([BYTES]).stream(), path, createReadStream(path)]) {
    assert.equal(await client.upload(source), LINK);
  }
  for (const [start, end] of [[], [0, 1], [5, 5], [7], [299_990, 400_000], [300_000]]) {
    for (const url of [LINK, DATA_URL]) {
      const response = await client.download(url, { start, end });
      assert.deepEqual(Buffer.from(await response.arrayBuffer()), BYTES.subarray(start, end));
    }
  }
});

test("a transfer's error names its cause, and nothing but a link is requested", async (t) => {
  const client = connect(t);
  await assert.rejects(client.upload({}), TypeError);
  await assert.rejects(client.upload(join(gateway.data, "absent")), { code: "ENOENT" });
  await assert.rejects(client.upload(gateway.data), { code: "EISDIR" });
  await assert.rejects(client.upload(BYTES, { signal: AbortSignal.abort() }), { name: "AbortError" });
  await assert.rejects(connect(t, { token: "wrong" }).upload(BYTES), { kind: "unauthorized" });
  await assert.rejects(client.download(`/blobs/${"0".repeat(64)}`), { kind: "not_found" });
  for (const url of [gateway.url + LINK, gateway.url.slice("http:".length) + LINK, `${LINK}/../../healthz`]) {
    await assert.rejects(client.download(url), { kind: "invalid_params", message: /not an attachment/ });
  }
});

test("a subscriber that wants attachments inline never gets another's links", async (t) => {
  const client = connect(t);
  const { sessionId, append } = await begin(client);
  const show = (id) => append("assistant/message", { message: { id, role: "assistant", content: [{ type: "image", url: DATA_URL }] } });
  const follow = (urls, afterSeq, options) => {
    const onEvents = (events) => urls.push(...events.flatMap((event) => event.data.message?.content[0].url ?? []));
    client.subscribe(sessionId, afterSeq, { onEvents }, options);
  };
  const [links, inline] = [[], []];
  follow(links, -1, { attachments: "links" });
  const { seq } = await show("one");
  await until(() => links.length);
  const shown = show("two");
  follow(inline, seq);
  await shown;
  await until(() => inline.length && links.length === 2);
  assert.deepEqual([links[0], inline], [LINK, [DATA_URL]]);
});

test("a subscriber learns of a redaction, even one that it missed", async (t) => {
  let offline = false;
  let socket;
  const WebSocket = meddled((sender) => ((socket = sender), offline && !sender.terminate()));
  const [client, away] = [connect(t), connect(t, { WebSocket })];
  const { sessionId } = await begin(client);
  const { seq, logId } = await client.call("session.open", { sessionId });
  const closed = [];
  let following = 0;
  const handlers = { onEvents: () => following++, onClosed: (error) => closed.push(error.kind) };
  for (const each of [client, away]) each.subscribe(sessionId, -1, handlers);
  await until(() => following === 2);
  offline = true;
  socket.terminate();
  await client.call("session.redact", { sessionId, text: "hello" });
  offline = false;
  await until(() => closed.length === 2);
  client.subscribe(sessionId, seq, handlers, { logId });
  await until(() => closed.length === 3);
  assert.deepEqual(closed, ["not_found", "not_found", "not_found"]);
  assert.doesNotMatch(JSON.stringify(await away.call("session.open", { sessionId })), /hello/);
});
