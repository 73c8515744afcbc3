import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { Client } from "../src/index.js";
import { Gateway, meddled, until } from "./gateway.js";

const gateway = await new Gateway().start();
after(() => gateway.remove());

function connect(t, options) {
  const client = new Client({ url: gateway.url, token: gateway.token, ...options });
  t.after(() => client.close());
  return client;
}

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
  for (const [token, message] of [["wrong", /refused the token/], ["a b=", /letters, digits/]]) {
    const client = connect(t, { token });
    await assert.rejects(client.call("gateway.status"), { kind: "unauthorized", message });
    assert.equal(client.state, "unauthorized");
  }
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
