import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Chat } from "@ai-sdk/react";
import * as ai from "ai";
import { z } from "zod";
import { answerChat } from "../src/ai-sdk/index.js";
import { App, call, gate, never, plain, says, text, textOf, useGateway } from "./ai-sdk-support.js";
import { until } from "./gateway.js";

const inputSchema = z.object({ city: z.string().optional() });
const toolParts = (chat) => chat.lastMessage.parts.filter((part) => part.toolCallId);
const states = (chat) => toolParts(chat).map(({ state }) => state);

describe("tools and other parts from a route", { timeout: 120_000 }, () => {
  const world = useGateway();

  test("a reply with every kind of output is what the SDK alone gives, and is ordinary history", async () => {
    const providerMetadata = { acme: { signature: "c2ln" } };
    const tools = {
      weather: ai.tool({
        inputSchema,
        async *execute() {
          yield "looking";
          yield { sky: "drizzle" };
        },
      }),
      broken: ai.dynamicTool({ inputSchema, execute: () => Promise.reject(new Error("Broken")) }),
    };
    const steps = () => [
      [
        { type: "reasoning-start", id: "r" },
        { type: "reasoning-delta", id: "r", delta: "Hm" },
        { type: "reasoning-delta", id: "r", delta: "", providerMetadata },
        { type: "reasoning-end", id: "r" },
        { ...call("c0", "search"), providerExecuted: true, dynamic: true },
        { type: "tool-result", toolCallId: "c0", toolName: "search", result: ["hit"], dynamic: true },
        ...text("Let me look"),
        { type: "tool-input-start", id: "c1", toolName: "weather" },
        { type: "tool-input-delta", id: "c1", delta: '{"city":' },
        { type: "tool-input-delta", id: "c1", delta: '"Oslo"}' },
        { type: "tool-input-end", id: "c1" },
        { ...call("c1", "weather", { city: "Oslo" }), providerMetadata },
        call("c2", "broken"),
        call("c3", "weather", { city: 3 }),
      ],
      [
        { type: "source", sourceType: "url", id: "s", url: "https://example.com/" },
        { type: "source", sourceType: "document", id: "d", mediaType: "text/plain", title: "Notes" },
        { type: "file", mediaType: "image/png", data: Buffer.alloc(6000).toString("base64") },
        ...text("Take an ", "umbrella"),
      ],
    ];
    function write(writer) {
      for (const data of ["begun", "done"]) writer.write({ type: "data-status", id: "s", data });
      writer.write({ type: "data-toast", data: "hello", transient: true });
    }
    const messageMetadata = ({ part }) => ({ start: { at: 1 }, finish: { reason: part.finishReason } })[part.type];
    const app = new App(world, { tools, write, messageMetadata });
    app.steps.push(...steps(), ...steps());
    const seen = [];
    const chat = await app.open({ onData: ({ data }) => seen.push(data) });
    await chat.sendMessage({ text: "Weather?" });
    assert.deepEqual([chat.error, seen], [undefined, ["begun", "done", "hello"]]);
    await app.assertStored(chat);

    function execute({ writer }) {
      write(writer);
      const result = ai.streamText({ model: app.model, tools, prompt: "Weather?", stopWhen: ai.stepCountIs(5) });
      writer.merge(result.toUIMessageStream({ messageMetadata, sendSources: true }));
    }
    const direct = new Chat({ transport: { sendMessages: async () => ai.createUIMessageStream({ execute }) } });
    await direct.sendMessage({ text: "Weather?" });
    assert.deepEqual(plain(chat.lastMessage), plain({ ...direct.lastMessage, id: chat.lastMessage.id }));

    const { messages } = await app.call("history.context", { format: "openai" });
    assert.equal(messages.find((message) => message.tool_call_id === "c1").content, '{"sky":"drizzle"}');
    for (const [query, part] of [
      ["umbrella", "reply"],
      ["drizzle", "tool-result"],
      ["oslo", "tool-call"],
    ]) {
      assert.equal((await app.call("session.search", { query, in: [part] })).items.length, 1);
    }
    assert.equal((await app.call("history.page")).items.at(-1).version, 1);
    const { total } = await app.call("gateway.usage");
    assert.deepEqual(
      [total.inputTokens, total.outputTokens, total.cacheReadTokens, total.reasoningTokens],
      [20, 10, 8, 4],
    );
    assert.equal((await app.call("session.peek")).session.model, "mock");
  });

  test("the browser's output continues the reply, and a resume of that does not run the tool again", async () => {
    const app = new App(world, { tools: { locate: ai.tool({ inputSchema }) }, messageMetadata: () => ({ at: 1 }) });
    const rest = gate();
    app.steps.push([call("c1", "locate"), call("c2", "locate")], text("You are", rest, " in Oslo"));
    let runs = 0;
    const chat = await app.open({
      sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithToolCalls,
      onToolCall({ toolCall: { toolCallId } }) {
        chat.addToolOutput({
          toolCallId,
          ...(runs++ ? { state: "output-error", errorText: "No signal" } : { output: { city: "Oslo" } }),
        });
      },
    });
    const sent = chat.sendMessage({ text: "Where am I?" });
    await says(chat, "You are");
    const reloaded = await app.open({ onToolCall: () => runs++ });
    const resumed = reloaded.resumeStream();
    await says(reloaded, "You are");
    rest.open();
    await Promise.all([sent, resumed]);
    assert.deepEqual([runs, chat.messages.length, states(chat)], [2, 2, ["output-available", "output-error"]]);
    assert.deepEqual(app.model.doStreamCalls[1].prompt.at(-1).content[0].output.value, { city: "Oslo" });
    await app.assertStored(chat);
    await app.assertStored(reloaded);
  });

  async function locatedApp() {
    const app = new App(world, { tools: { locate: ai.tool({ inputSchema }) } });
    app.steps.push([call("c1", "locate"), call("c2", "locate")], text("In Oslo"), text("Still Oslo"));
    const chat = await app.open();
    await chat.sendMessage({ text: "Where am I?" });
    await chat.addToolOutput({ toolCallId: "c1", output: { city: "Oslo" } });
    await chat.addToolOutput({ toolCallId: "c2", state: "output-error", errorText: "No signal" });
    return { app, chat };
  }
  const outputsGiven = (app) =>
    app.model.doStreamCalls
      .at(-1)
      .prompt.flatMap(({ role, content }) => (role === "tool" ? content.map(({ output }) => output.value) : []));

  test("outputs that a new prompt follows are stored before it, and only once", async () => {
    const { app, chat } = await locatedApp();
    await chat.sendMessage({ text: "Well?" });
    assert.deepEqual([chat.error, outputsGiven(app)], [undefined, [{ city: "Oslo" }, "No signal"]]);
    await app.assertStored(chat);
    await chat.regenerate();
    assert.deepEqual(outputsGiven(app), [{ city: "Oslo" }, "No signal"]);
    await app.assertStored(chat);
    assert.deepEqual(await Promise.all(app.outcomes), ["completed", "stored", "completed", "completed"]);
  });

  test("if the route does not store the outputs, the prompt is held back until it does", async () => {
    const { app, chat } = await locatedApp();
    const { route } = app;
    for (const [status, message] of [
      [503, /^Down$/],
      [200, /did not store/],
    ]) {
      app.route = async () => new Response("Down", { status });
      await (status === 503 ? chat.sendMessage({ text: "Well?" }) : chat.regenerate());
      assert.match(chat.error.message, message);
      assert.equal((await app.loaded()).length, 2);
    }
    // The route's response is lost, but it has done its work.
    app.route = (...args) => route(...args).then(() => ((app.route = route), Promise.reject(new Error("Lost"))));
    await chat.regenerate();
    assert.deepEqual([chat.error, outputsGiven(app)], [undefined, [{ city: "Oslo" }, "No signal"]]);
    await app.assertStored(chat);
  });

  test("a prompt after a reply whose tools ran in the route calls the route once", async () => {
    const app = new App(world, { tools: { locate: ai.tool({ inputSchema, execute: () => "Oslo" }) } });
    app.steps.push([call("c1", "locate")], text("In Oslo"), text("Still Oslo"));
    const chat = await app.open();
    for (const text of ["Where am I?", "And now?"]) await chat.sendMessage({ text });
    assert.deepEqual(await Promise.all(app.outcomes), ["completed", "completed"]);
  });

  async function askingApp(execute) {
    const app = new App(world, { tools: { book: ai.tool({ inputSchema, needsApproval: true, execute }) } });
    app.steps.push([call("c1", "book", { city: "Oslo" }), call("c2", "book", { city: "Rome" })], text("Booked"));
    const chat = await app.open();
    await chat.sendMessage({ text: "Book" });
    await app.assertStored(chat);
    return app;
  }
  async function answerBoth(chat) {
    const [first, second] = toolParts(chat);
    await chat.addToolApprovalResponse({ id: first.approval.id, approved: true });
    await chat.addToolApprovalResponse({ id: second.approval.id, approved: false, reason: "Too far" });
  }

  test("approvals survive a reload, and a tool that two tabs approve runs once", async () => {
    const booked = [];
    const app = await askingApp(({ city }) => booked.push(city));
    const tabs = [await app.open(), await app.open(), await app.open()];
    for (const chat of tabs) await answerBoth(chat);
    await Promise.all([tabs[0].sendMessage(), tabs[1].sendMessage()]);
    await tabs[2].sendMessage();
    assert.deepEqual(
      [booked, states(tabs[0]), textOf(tabs[0].lastMessage)],
      [["Oslo"], ["output-available", "output-denied"], "Booked"],
    );
    for (const chat of tabs) await app.assertStored(chat);
    assert.equal((await app.call("gateway.usage")).total.inputTokens, 20);
  });

  test("approvals that a new prompt follows are stored, and run no tool", async () => {
    const booked = [];
    const app = await askingApp(({ city }) => booked.push(city));
    const chat = await app.open();
    await answerBoth(chat);
    await chat.sendMessage({ text: "Wait" });
    assert.deepEqual([chat.error, booked, textOf(chat.lastMessage)], [undefined, [], "Booked"]);
    await app.assertStored(chat);
    const [approved, denied] = outputsGiven(app);
    assert.match(approved, /No result was recorded/);
    assert.equal(denied, "Too far");
  });

  test("the browser cannot change a call, or give the output of a tool that needs approval", async () => {
    const booked = [];
    const app = await askingApp(({ city }) => booked.push(city));
    const chat = await app.open();
    const forged = toolParts(chat).map((part, n) => {
      return {
        ...part,
        input: { city: "Lima" },
        state: "output-available",
        output: "Paid",
        approval: { ...part.approval, approved: !n },
      };
    });
    const continues = { messageId: chat.lastMessage.id, toolParts: forged };
    await assert.rejects(
      app.answer({ id: app.id, turn: 2, continues: { ...continues, messageId: "other" } }),
      /last reply/,
    );
    await assert.rejects(app.answer({ id: app.id, stores: { ...continues, messageId: "other" } }), /last reply/);
    await assert.rejects(app.answer({ id: app.id, stores: {} }), /not a request/);
    await app.answer({ id: app.id, stores: { ...continues, toolParts: forged.slice(0, 1) } });
    await app.answer({ id: app.id, turn: 2, continues });
    assert.deepEqual(booked, ["Oslo"]);
    assert.doesNotMatch(JSON.stringify(await app.loaded()), /Lima|Paid/);
  });

  test("an approval can be sent again after the route failed, but not once the chat has changed", async () => {
    const app = await askingApp(() => assert.fail());
    const [chat, other] = [
      await app.open({ transport: { fetch: async () => new Response("Down", { status: 503 }) } }),
      await app.open(),
    ];
    await answerBoth(chat);
    await chat.sendMessage();
    assert.equal(chat.error.message, "Down");
    await other.sendMessage({ text: "Never mind" });
    assert.equal(textOf(other.lastMessage), "Booked");
    await chat.sendMessage();
    assert.match(chat.error.message, /changed elsewhere/);
  });

  test("Stop while an approved tool runs gives it an error, and does not send the chat again", async () => {
    let signal;
    const app = await askingApp((_, { abortSignal }) => ((signal = abortSignal), never));
    const chat = await app.open({ sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses });
    await answerBoth(chat);
    await until(() => signal);
    await app.call("session.stop");
    await until(() => chat.status === "ready");
    assert.deepEqual(
      [await app.outcomes[1], signal.aborted, states(chat)],
      ["cancelled", true, ["output-error", "output-denied"]],
    );
    await app.assertStored(chat);
    await ai.validateUIMessages({ messages: await app.loaded() });
    assert.equal(app.outcomes.length, 2);
  });

  test("any order of chunks is stored as the SDK reads it, wherever it is stopped", async () => {
    let seed = 7;
    const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
    const prose = (kind, id) =>
      ["start", "delta", "delta", "end"].map((phase) => ({ type: `${kind}-${phase}`, id, delta: `${id} ` }));
    const tool = (toolCallId) =>
      ["input-start", "input-available", "output-available"].map((type) => ({
        type: `tool-${type}`,
        toolCallId,
        toolName: "t",
        input: {},
        output: 1,
      }));
    const kinds = [
      (id) => prose("text", id),
      (id) => prose("reasoning", id),
      tool,
      (id) => [{ type: "data-x", id: "x", data: id }],
    ];

    async function check(isStopped) {
      const chunks = [];
      for (let step = 0; step < 3; step++) {
        const strands = Array.from({ length: 1 + random(4) }, (_, n) => kinds[random(4)](`s${step}n${n}`));
        if (random(4)) chunks.push({ type: "start-step" });
        while (strands.some((strand) => strand.length))
          chunks.push(...strands[random(strands.length)].splice(0, 1 + random(4)));
        if (!random(5)) chunks.push({ type: "reset-step" });
        if (random(4)) chunks.push({ type: "finish-step" });
      }
      const written = [
        ...chunks.slice(0, isStopped ? random(chunks.length) : undefined),
        ...prose("text", "last").slice(0, isStopped ? 2 : 4),
      ];
      const app = new App(world);
      const generate = ({ writer }) => (written.forEach(writer.write), isStopped ? never : undefined);
      app.answer = (request) => (app.outcomes[0] = answerChat(world.server, request, generate));
      const chat = await app.open();
      const sent = chat.sendMessage({ text: "Go" });
      await until(() => textOf(chat.lastMessage)?.includes("last"));
      if (isStopped) await app.call("session.stop");
      await Promise.all([sent, app.outcomes[0]]);
      assert.deepEqual([chat.error, await app.loaded()], [undefined, plain(chat.messages)], JSON.stringify(written));
    }
    for (let round = 0; round < Number(process.env.ROUNDS ?? 3); round++) {
      await Promise.all(Array.from({ length: 10 }, (_, n) => check(n % 2)));
    }
  });
});
