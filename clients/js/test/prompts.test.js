import assert from "node:assert/strict";
import { test } from "node:test";
import { meddled, startGateway, until } from "./gateway.js";

const { gateway, connect } = await startGateway();

async function ask(client, sessionId) {
  await client.call("session.create", { sessionId });
  await client.call("session.prompt", { sessionId, content: "hello" });
}

test("workers get each owner's prompt once, across a restart, and end when they are closed", async (t) => {
  const users = [connect(t), connect(t, { owner: "ann" })];
  const workers = [connect(t), connect(t), connect(t)];
  const taken = [];
  await Promise.all(users.map((user) => ask(user, "before")));
  const loops = workers.map(async (worker) => {
    for await (const { owner, sessionId } of worker.waitingPrompts()) taken.push(`${owner} ${sessionId}`);
  });
  await until(() => taken.length === 2);
  await gateway.stop("SIGKILL");
  await gateway.start();
  await until(() => users.every((user) => user.state === "open"));
  await Promise.all(users.map((user) => ask(user, "after")));
  await until(() => taken.length >= 4);
  for (const worker of workers) worker.close();
  await Promise.all(loops);
  assert.deepEqual(taken.sort(), ["ann after", "ann before", "null after", "null before"]);
});

test("a claim whose answer is lost still reaches its worker", async (t) => {
  let lost = 0;
  const WebSocket = meddled((socket, [request]) => {
    if (request.method !== "prompt.claim" || lost++) return;
    socket.removeAllListeners("message");
    socket.once("message", () => socket.terminate());
  });
  await ask(connect(t, { owner: "bob" }), "s");
  const { value } = await connect(t, { WebSocket }).waitingPrompts().next();
  assert.deepEqual([value.owner, value.sessionId, lost], ["bob", "s", 2]);
});
