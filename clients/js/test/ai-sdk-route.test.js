import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { answerChat, GatewayTransport } from "../src/ai-sdk/index.js";
import { App, gate, jwt, never, plain, says, text, textOf, useGateway } from "./ai-sdk-support.js";
import { until } from "./gateway.js";

describe("a reply from the application's route", { timeout: 120_000 }, () => {
  const world = useGateway();
  const ends = async (app) => (await app.events("turn/end")).map(({ data }) => data.status);

  test("a reload and a second tab resume it, and calling resume twice does not stop it", async () => {
    const app = new App(world);
    const rest = gate();
    app.steps.push(text("One \ud83d", "\ude42", rest, " two"));
    const client = world.connect();
    const first = await app.open({ client });
    first.sendMessage({ text: "Count" });
    await says(first, "One 🙂");
    client.close();
    const [reloaded, late] = [await app.open(), await app.open()];
    reloaded.resumeStream();
    reloaded.stop(); // as React's strict mode does
    reloaded.resumeStream();
    await says(reloaded, "One 🙂");
    const resumed = reloaded.resumeStream();
    rest.open();
    await resumed;
    await late.resumeStream(); // It was loaded before the turn ended.
    assert.deepEqual(reloaded.messages.map(textOf), ["Count", "One 🙂 two"]);
    await app.assertStored(reloaded);
    await app.assertStored(late);
    assert.deepEqual(await Promise.all(app.outcomes), ["completed"]);
  });

  test("deleting the chat cancels the reply, and is no error for whoever answers", async () => {
    const app = new App(world);
    app.steps.push(text("One", never));
    const chat = await app.open();
    chat.sendMessage({ text: "Count" });
    await says(chat, "One");
    await app.call("session.delete");
    assert.equal(await app.outcomes[0], "cancelled");
    assert.equal(await app.answer({ id: app.id, turn: 1 }), "taken");
  });

  test("numbers that JavaScript writes as huge integers come back equal", async () => {
    const data = [1e20, -1e19, 2 ** 64, -(2 ** 63), 2 ** 63, 6.022e23, "100000000000000000000"];
    const app = new App(world, { write: (writer) => writer.write({ type: "data-numbers", data }) });
    app.steps.push(text("Many"));
    await (await app.open()).sendMessage({ text: "Count" });
    assert.deepEqual((await app.loaded())[1].parts.find(({ type }) => type === "data-numbers").data, data);
  });

  test("Stop after a resume aborts the model, and keeps all that was shown", async () => {
    const app = new App(world, {
      write: (writer) => writer.write({ type: "data-status", data: 1 }),
      messageMetadata: () => ({ a: 1 }),
    });
    app.steps.push(
      [{ type: "source", sourceType: "url", id: "s", url: "https://example.com/" }, ...text("Half", never)],
      text("Next"),
    );
    const watching = await app.open();
    const sent = watching.sendMessage({ text: "Go" });
    await says(watching, "Half");
    const chat = await app.open();
    chat.resumeStream();
    await says(chat, "Half");
    await chat.stop();
    await sent;
    assert.deepEqual([await app.outcomes[0], watching.status], ["cancelled", "ready"]);
    assert.ok(app.model.doStreamCalls[0].abortSignal.aborted);
    await app.assertStored(watching);
    assert.equal((await app.call("history.page")).items.at(-1).message.interrupted, true);
    await chat.sendMessage({ text: "Again" });
    assert.deepEqual((await app.loaded()).map(textOf), ["Go", "Half", "Again", "Next"]);
  });

  test("Stop before any text leaves only the prompt, however early it comes", async () => {
    for (const wait of [() => setTimeout(0), (app) => until(() => app.model.doStreamCalls.length)]) {
      const app = new App(world);
      app.steps.push([never]);
      const chat = await app.open();
      chat.sendMessage({ text: "Go" });
      await wait(app);
      await chat.stop();
      await app.untilEvents("turn/end");
      await Promise.all(app.outcomes);
      assert.deepEqual([await ends(app), chat.messages.length], [["cancelled"], 1]);
      await app.assertStored(chat);
    }
  });

  test("with stopOnAbort off, only the transport stops it", async () => {
    const app = new App(world);
    const more = gate();
    app.steps.push(text("One", more, " two", never));
    const chat = await app.open({ transport: { stopOnAbort: false } });
    chat.sendMessage({ text: "Go" });
    await says(chat, "One");
    await chat.stop();
    more.open();
    chat.resumeStream();
    await says(chat, "One two");
    await new GatewayTransport(world.connect()).stop(app.id);
    await until(() => chat.status === "ready");
    assert.equal(await app.outcomes[0], "cancelled");
    await app.assertStored(chat);
  });

  test("regenerating and editing leave branches, and the model sees only what stands", async () => {
    const app = new App(world);
    app.steps.push(...["a1", "b1", "b2", "a2", "a3"].map((reply) => text(reply)));
    const chat = await app.open();
    await chat.sendMessage({ text: "A", metadata: { from: "test" } });
    await chat.sendMessage({ text: "B" });
    for (const [act, expected] of [
      [() => chat.regenerate(), ["A", "a1", "B", "b2"]],
      [() => chat.regenerate({ messageId: chat.messages[1].id }), ["A", "a2"]],
      [() => chat.sendMessage({ text: "Edited", messageId: chat.messages[0].id }), ["Edited", "a3"]],
    ]) {
      await act();
      assert.deepEqual(chat.messages.map(textOf), expected);
      assert.deepEqual(
        app.model.doStreamCalls.at(-1).prompt.map(({ content }) => content[0].text),
        expected.slice(0, -1),
      );
      await app.assertStored(chat);
    }
    assert.deepEqual(
      (await app.call("history.branches")).items.map(({ reason }) => reason),
      ["edit", "edit", "retry"],
    );
  });

  test("a regenerate that is stopped keeps the old reply, which is hidden while it runs", async () => {
    const app = new App(world);
    app.steps.push(text("Old"), text("New", never));
    const chat = await app.open();
    await chat.sendMessage({ text: "Go" });
    chat.regenerate();
    await says(chat, "New");
    assert.deepEqual((await app.loaded()).map(textOf), ["Go"]);
    await chat.stop();
    await app.outcomes[1];
    assert.deepEqual((await app.loaded()).map(textOf), ["Go", "Old"]);
  });

  test("nothing comes back after a Stop with discard, or joins the old reply after an early Stop", async () => {
    const app = new App(world, { write: (writer) => writer.write({ type: "data-status", data: 1 }) });
    app.steps.push(text("Old"), [never], text("Half", never));
    const chat = await app.open();
    await chat.sendMessage({ text: "Go" });
    const before = await app.loaded();
    chat.regenerate();
    await until(() => chat.status === "streaming" && app.model.doStreamCalls[1]);
    await chat.stop();
    await app.outcomes[1];
    chat.sendMessage({ text: "More" });
    await says(chat, "Half");
    await app.call("session.stop", { discard: true });
    await app.outcomes[2];
    assert.deepEqual(await app.loaded(), before);
  });

  test("an error in the stream fails the turn, keeps the text and tells no details", async () => {
    const app = new App(world);
    app.steps.push(text("Half", { type: "error", error: new Error("key sk-1 is wrong") }), text("Whole"));
    const chat = await app.open();
    await chat.sendMessage({ text: "Go" });
    assert.deepEqual([chat.status, textOf(chat.lastMessage)], ["error", "Half"]);
    assert.equal(chat.error.message, "An error occurred.");
    await app.assertStored(chat);
    await chat.regenerate();
    assert.deepEqual(await ends(app), ["failed", "completed"]);
    await app.assertStored(chat);
  });

  test("a route that fails does not leave the turn open", async () => {
    const failing =
      (generate) =>
      async (_, { body }) =>
        new Response(await answerChat(world.server, JSON.parse(body), generate, { onError: String }).catch(String));
    const tooDeep = JSON.parse("[".repeat(200) + "]".repeat(200));
    for (const [route, message] of [
      [() => Promise.reject(new TypeError("fetch failed")), /fetch failed/],
      [async () => new Response("Out of credit", { status: 402 }), /Out of credit/],
      [failing(() => Promise.reject(new Error("No model"))), /No model/],
      [failing(({ writer }) => writer.write({ type: "data-x", data: tooDeep })), /could not be stored/],
      [failing(({ writer }) => writer.write({ type: "text-end", id: "unknown" })), /could not be stored/],
    ]) {
      const app = new App(world);
      const working = app.route;
      app.route = route;
      const chat = await app.open();
      await chat.sendMessage({ text: "Go" });
      assert.match(chat.error.message, message);
      app.route = working;
      app.steps.push(text("Fine"));
      await chat.regenerate();
      assert.deepEqual(chat.messages.map(textOf), ["Go", "Fine"]);
      await app.assertStored(chat);
    }
  });

  test("a request that breaks once the route has the turn does no harm", async () => {
    const app = new App(world);
    const broken = gate();
    app.steps.push(
      text(
        "One",
        broken.then(() => setTimeout(200)),
        " two",
      ),
    );
    app.route = (_, { body }) => (app.answer(JSON.parse(body)), broken.then(() => new Response("", { status: 504 })));
    const chat = await app.open();
    const sent = chat.sendMessage({ text: "Go" });
    await says(chat, "One");
    broken.open();
    await sent;
    assert.deepEqual([chat.status, textOf(chat.lastMessage)], ["ready", "One two"]);
  });

  test("a route that dies in the middle of a reply has its turn stopped", async (t) => {
    const timeout = AbortSignal.timeout;
    t.mock.method(AbortSignal, "timeout", (ms) => timeout.call(AbortSignal, ms / 100));
    const app = new App(world);
    const server = world.connect({ token: world.gateway.token, owner: "user" });
    const generate = ({ writer }) => (writer.write({ type: "data-begun", data: true }), never);
    app.route = (_, { body }) => answerChat(server, JSON.parse(body), generate);
    const chat = await app.open();
    const sent = chat.sendMessage({ text: "Go" });
    await until(() => chat.status === "streaming");
    server.close();
    await sent;
    assert.deepEqual([chat.status, await app.untilEvents("turn/end")], ["error", [{ status: "cancelled" }]]);
  });

  test("a prompt is answered once, by a worker or after a reload that came before the route was called", async () => {
    const app = new App(world);
    app.steps.push(text("By a worker"), text("By the route"));
    const chat = await app.open({ transport: { api: undefined } });
    const sent = chat.sendMessage({ text: "Go" });
    await app.untilEvents("user/message");
    const outcomes = await Promise.all([1, 2, 3].map(() => app.answer({ id: app.id })));
    await sent;
    assert.deepEqual(
      [...outcomes.sort(), await app.answer({ id: app.id, turn: 1 })],
      ["completed", "taken", "taken", "taken"],
    );

    await app.call("session.prompt", { content: "More" });
    const reloaded = await app.open();
    await reloaded.resumeStream();
    assert.deepEqual(reloaded.messages.map(textOf), ["Go", "By a worker", "More", "By the route"]);
    for (const request of [null, {}, { id: app.id, turn: "1" }, { id: app.id, continues: {} }]) {
      await assert.rejects(app.answer(request), { kind: "invalid_params" });
    }
  });

  test("a prompt that a worker has claimed is that worker's alone", async () => {
    const app = new App(world);
    const chat = await app.open({ transport: { api: undefined } });
    const sent = chat.sendMessage({ text: "Go" });
    const worker = world.connect({ token: world.gateway.token });
    const { sessionId: id, turn } = (await worker.waitingPrompts().next()).value;
    assert.equal(await app.answer({ id, turn }), "taken");
    const generate = ({ writer }) => writer.write({ type: "data-done", data: true });
    assert.equal(await answerChat(world.server, { id, turn }, generate, { claimed: true }), "completed");
    await sent;
    assert.deepEqual(chat.lastMessage.parts, [{ type: "data-done", data: true }]);
  });

  test("the route gets the transport's headers and body, and those of the call", async () => {
    const app = new App(world);
    let request;
    app.route = async (_, init) => ((request = init), new Response("", { status: 500 }));
    const chat = await app.open({ transport: { headers: async () => ({ "X-A": "1" }), body: { model: "small" } } });
    await chat.sendMessage({ text: "Go" }, { headers: { "X-B": "2" }, body: { model: "large" } });
    assert.deepEqual([request.headers.get("X-A"), request.headers.get("X-B")], ["1", "2"]);
    assert.deepEqual(JSON.parse(request.body), { model: "large", id: app.id, turn: 1 });
  });

  test("it survives a killed gateway and an expired token, and takes few commits", async () => {
    const app = new App(world);
    const [restarted, words] = [gate(), Array.from({ length: 2000 }, (_, n) => ` ${n}`)];
    app.steps.push(text("One", restarted, ...words));
    let tokens = 0;
    const chat = await app.open({
      client: world.connect({ token: () => jwt(tokens++ ? {} : { exp: Date.now() / 1000 + 2 }) }),
    });
    const sent = chat.sendMessage({ text: "Go" });
    await says(chat, "One");
    await until(() => tokens > 1);
    await world.gateway.stop("SIGKILL");
    restarted.open();
    await world.gateway.start();
    await sent;
    assert.equal(textOf(chat.lastMessage), `One${words.join("")}`);
    assert.ok((await app.events("assistant/chunk")).length < 100);
    assert.deepEqual(await app.loaded(), plain(chat.messages));
  });
});
