import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { lastAssistantMessageIsCompleteWithApprovalResponses, validateUIMessages } from "ai";
import { App, says, textOf, useGateway } from "./ai-sdk-support.js";
import { until } from "./gateway.js";

const OPTIONS = [
  { id: "always", name: "Always", kind: "allow_always" },
  { id: "yes", name: "Allow", kind: "allow_once" },
  { id: "no", name: "Reject", kind: "reject_once" },
];
const chunk = (messageId, text, kind = "text") => ["assistant/chunk", { messageId, kind, text }];
const reply = (id, ...content) => ["assistant/message", { message: { id, role: "assistant", content } }];
const toolCall = (id, input = "{}") => ({ type: "tool-call", id, name: "Bash", arguments: input });
const result = (callId, isError) => [
  "tool/result",
  {
    message: {
      role: "tool",
      content: [{ type: "tool-result", callId, content: [{ type: "text", text: "out" }], isError }],
    },
  },
];
const ask = (id, callId, options = OPTIONS) => ["approval/request", { id, title: "Run it?", callId, options }];
const END = ["turn/end", { status: "completed" }];

describe("a reply from an agent that does not use the SDK", { timeout: 120_000 }, () => {
  const world = useGateway();

  async function prompted(init) {
    const app = new App(world);
    const open = () => app.open({ transport: { api: undefined }, ...init });
    const chat = await open();
    chat.sendMessage({ text: "Go" });
    await app.untilEvents("user/message");
    const write = (...events) =>
      app.call("session.append", { events: events.map(([type, data]) => ({ type, data, turn: 1 })) });
    const answers = async (count) => (await app.untilEvents("approval/answer", count)).map(({ optionId }) => optionId);
    return { app, chat, open, write, answers };
  }

  test("it streams and resumes as the message that loading gives", async () => {
    const { app, chat, open, write } = await prompted();
    const url = await world.server.upload(new Blob(["a file"]));
    await write(chunk("m1", "Hm", "reasoning"), chunk("m1", "Let me"));
    await says(chat, "Let me");
    const said = [
      { type: "reasoning", text: "Hm" },
      { type: "text", text: "Let me see. " },
    ];
    await write(reply("m1", ...said, toolCall("c1", "")));
    await write(["message/upsert", reply("m1", ...said, toolCall("c1", '{"command":"ls"}'))[1]], result("c1"));
    await write(
      reply("m2", { type: "file", url, mediaType: "text/plain" }, { type: "data", value: 1 }, toolCall("c2")),
      chunk("m3", "Half"),
    );
    const reloaded = await open();
    reloaded.resumeStream();
    await says(reloaded, "Let me see. Half");
    await write(["turn/end", { status: "failed", error: "Out of memory" }]);
    for (const one of [chat, reloaded]) {
      await until(() => one.status === "error");
      assert.equal(one.error.message, "Out of memory");
      await app.assertStored(one);
    }
  });

  test("its request for approval is answered from the chat, also after a reload", async () => {
    const {
      chat: first,
      open,
      write,
      answers,
    } = await prompted({ sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses });
    await write(reply("m1", toolCall("c1")), ask("q1", "c1"));
    await until(() => first.status === "ready");
    const chat = await open();
    await chat.resumeStream();
    await chat.addToolApprovalResponse({ id: "q1", approved: true });
    assert.deepEqual(await answers(1), ["yes"]);
    await write(result("c1"), reply("m2", toolCall("c2")), ask("q2", "c2"));
    await until(() => chat.status === "ready" && chat.lastMessage.parts.at(-1).approval?.id === "q2");
    await chat.addToolApprovalResponse({ id: "q2", approved: false });
    assert.deepEqual(await answers(2), ["yes", "no"]);
    await write(result("c2", true), chunk("m3", "Done"), END);
    await until(() => chat.status === "ready" && textOf(chat.lastMessage) === "Done");
    assert.deepEqual(
      chat.lastMessage.parts.filter((part) => part.toolCallId).map((part) => part.state),
      ["output-available", "output-denied"],
    );
    await validateUIMessages({ messages: chat.messages });
  });

  test("with two requests waiting, answering one does not send the chat again and again", async () => {
    let checks = 0;
    const { chat, write, answers } = await prompted({
      sendAutomaticallyWhen: (state) => (checks++, lastAssistantMessageIsCompleteWithApprovalResponses(state)),
    });
    await write(reply("m1", toolCall("c1")), ask("q1", "c1"), reply("m2", toolCall("c2")), ask("q2", "c2"));
    await until(() => checks === 1);
    await chat.addToolApprovalResponse({ id: "q2", approved: true, reason: "always" });
    await answers(1);
    await until(() => chat.status === "ready");
    assert.equal(checks, 2);
    await chat.addToolApprovalResponse({ id: "q1", approved: false });
    assert.deepEqual(await answers(2), ["always", "no"]);
  });

  test("a request with no call and no kinds, in the middle of a text, needs an option to be named", async () => {
    const { chat, write, answers } = await prompted();
    await write(
      chunk("m1", "Before"),
      ask("q", undefined, [
        { id: "later", name: "Not now" },
        { id: "go", name: "Deploy" },
      ]),
    );
    await until(() => chat.status === "ready");
    const asked = structuredClone(chat.messages);
    await chat.addToolApprovalResponse({ id: "q", approved: true });
    await chat.sendMessage();
    assert.match(chat.error.message, /one of later, go/);
    chat.messages = asked;
    await chat.addToolApprovalResponse({ id: "q", approved: true, reason: "go" });
    const sent = chat.sendMessage();
    assert.deepEqual(await answers(1), ["go"]);
    await write(chunk("m1", " and after"), END);
    await sent;
    assert.deepEqual([chat.status, textOf(chat.lastMessage)], ["ready", "Before and after"]);
  });

  test("a route leaves its turn alone, and deleting the session ends the stream", async () => {
    const { app, chat, write } = await prompted();
    await write(chunk("m1", "Mine"));
    assert.equal(await app.answer({ id: app.id }), "taken");
    await says(chat, "Mine");
    await app.call("session.delete");
    await until(() => chat.status !== "streaming");
  });
});
