import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import WebSocket from "ws";
import { startGateway, until } from "./gateway.js";

const SECRET = (process.env.SESSIONGATE_JWT_SECRET = "a secret for tests, and long enough");
const { gateway, connect } = await startGateway();

function jwt(claims) {
  const parts = [{ alg: "HS256" }, { sub: "ann", ...claims }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}`;
}

const connectWith = (t, token, options) => connect(t, { token, ...options });

const soon = () => Math.floor(Date.now() / 1000) + 2;

test("a reply and its subscriber outlast their tokens, with nothing lost or doubled", async (t) => {
  let asked = 0;
  const client = connectWith(t, async () => jwt({ exp: soon(), jti: String(++asked) }));
  const { sessionId } = (await client.call("session.create")).session;
  const { seq } = await client.call("session.prompt", { sessionId, content: "Count" });
  const heard = [];
  client.subscribe(sessionId, seq, { onEvents: (events) => heard.push(...events.map(({ data }) => data.text ?? data.title)) });
  const said = [];
  while (asked < 3) {
    const text = String(said.length);
    said.push(text, `title ${text}`);
    await client.call("session.append", { sessionId, events: [{ type: "assistant/chunk", turn: 1, data: { messageId: "a", kind: "text", text } }] });
    await client.call("session.update", { sessionId, title: `title ${text}` });
  }
  await until(() => heard.length >= said.length);
  assert.deepEqual(heard, said);
});

test("a write with no opId that arrives as its token expires is sent again", async (t) => {
  let isFirst = true;
  class Late extends WebSocket {
    send(text) {
      if (isFirst && text.includes("session.delete")) isFirst = false;
      else super.send(text);
    }
  }
  const client = connectWith(t, () => jwt({ exp: soon() }), { WebSocket: Late });
  const { sessionId } = (await client.call("session.create")).session;
  assert.deepEqual(await client.call("session.delete", { sessionId }), { purged: false });
});

test("uploads and downloads renew the token", async (t) => {
  const url = await connectWith(t, jwt()).upload(new Blob(["timetable"]));
  for (const request of [
    async (client) => assert.equal(await client.upload(new Blob(["timetable"])), url),
    async (client) => assert.ok(await client.upload(new Uint8Array(2 ** 23))),
    async (client) => assert.equal(await client.upload(Readable.from([Buffer.from("timetable")])), url),
    async (client) => assert.equal(await (await client.download(url)).text(), "timetable"),
  ]) {
    const given = [jwt({ exp: 1 })];
    const client = connectWith(t, () => given.pop() ?? jwt());
    await setTimeout(0);
    await request(client);
  }
});

test("a provider that fails or lags for a moment is waited for, and one with no good token is an error", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const given = [() => Promise.reject(new Error("down")), () => jwt({ exp: 1 }), () => jwt({ exp: 1 })];
  assert.ok(await connectWith(t, () => (given.shift() ?? jwt)()).call("gateway.status"));
  assert.equal(warn.mock.calls[0].arguments[1].message, "down");
  for (const [token, message] of [[() => jwt({ exp: 1 }), /expired/], [() => null, /must be a string/]]) {
    const client = connectWith(t, token);
    await assert.rejects(client.call("gateway.status"), { kind: "unauthorized", message });
    assert.equal(client.state, "unauthorized");
  }
});

test("a scope that is too low is forbidden, and the client carries on", async (t) => {
  const client = connectWith(t, jwt({ scope: "sessions:read" }));
  await assert.rejects(client.call("session.create"), { kind: "forbidden", message: /sessions:chat/ });
  await assert.rejects(client.upload(new Blob(["a"])), { kind: "forbidden" });
  assert.equal((await client.call("gateway.status")).scope, "sessions:read");
});

test("the shared token acts as an owner, and a user's cannot", async (t) => {
  const owner = "a/b?c&d=e +%41#ü";
  const operator = connectWith(t, gateway.token, { owner });
  const { sessionId } = (await operator.call("session.create")).session;
  const url = await operator.upload(new Blob(["theirs"]));
  assert.ok((await operator.exportSession(sessionId)).ok);
  const user = connectWith(t, jwt({ sub: owner }));
  assert.deepEqual((await user.call("session.list")).items.map((item) => item.sessionId), [sessionId]);
  assert.equal(await (await user.download(url)).text(), "theirs");
  await assert.rejects(connectWith(t, jwt(), { owner }).call("session.list"), { kind: "forbidden" });
});

test("an owner that is undefined, empty or not a string is an error, and null means none", async (t) => {
  for (const owner of [undefined, "", Promise.resolve("ann"), { id: "ann" }]) {
    assert.throws(() => connect(t, { owner }), { name: "TypeError", message: /owner must be/ });
  }
  const { sessionId } = (await connect(t).call("session.create")).session;
  assert.ok(await connect(t, { owner: null }).call("session.peek", { sessionId }));
});

test("a token function that hangs is given up on and asked again", { timeout: 30_000 }, async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  let hangs = true;
  const token = () => (hangs ? ((hangs = false), new Promise(() => {})) : jwt());
  const client = connectWith(t, token, { heartbeatMs: 200 });
  assert.ok(await client.call("gateway.status"));
  assert.match(warn.mock.calls[0].arguments[1].message, /no token in 600 ms/);
  hangs = true;
  await assert.rejects(client.upload(Readable.from([Buffer.from("timetable")])), { kind: "disconnected" });
});

test("closing the client ends the wait for its token function", { timeout: 30_000 }, async (t) => {
  const client = connectWith(t, () => new Promise(() => {}), { heartbeatMs: 3_600_000 });
  const uploaded = client.upload(new Blob(["timetable"]));
  client.close();
  await assert.rejects(uploaded, { kind: "closed" });
});
