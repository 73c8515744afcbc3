import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, describe, test } from "node:test";
import { App, says, textOf, useGateway } from "./ai-sdk-support.js";
import { until } from "./gateway.js";

describe("a reply from the gateway's own model", { timeout: 120_000 }, () => {
  const responses = [];
  const model = createServer((request, response) => {
    if (request.method === "POST") responses.push(response.writeHead(200, { "Content-Type": "text/event-stream" }));
    else response.writeHead(404).end();
  });
  const world = useGateway(async () => {
    await once(model.listen(0, "127.0.0.1"), "listening");
    return { SESSIONGATE_MODEL_URL: `http://127.0.0.1:${model.address().port}/v1`, SESSIONGATE_MODEL: "stand-in" };
  });
  after(() => model.close());

  async function say(index, content, finish) {
    await until(() => responses[index]);
    responses[index].write(
      `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason: finish }] })}\n\n`,
    );
    if (finish) responses[index].end("data: [DONE]\n\n");
  }

  test("it streams, resumes, regenerates and stops with no route", async () => {
    const app = new App(world);
    const open = () => app.open({ transport: { api: undefined } });
    const first = await open();
    const sent = first.sendMessage({ text: "Count" });
    await say(0, "One");
    await says(first, "One");
    const chat = await open();
    await Promise.all([sent, chat.resumeStream(), say(0, " two", "stop")]);
    await app.assertStored(first);
    await app.assertStored(chat);

    await Promise.all([chat.regenerate(), say(1, "Uno", "stop")]);
    await app.assertStored(chat);
    chat.sendMessage({ text: "More" });
    await say(2, "Dos");
    await says(chat, "Dos");
    await Promise.all([chat.stop(), once(responses[2], "close")]);
    assert.deepEqual((await app.loaded()).map(textOf), ["Count", "Uno", "More", "Dos"]);
  });

  test("a route refuses to answer beside it", async () => {
    const app = new App(world);
    app.route = (_, { body }) =>
      app.answer(JSON.parse(body)).catch((error) => new Response(error.message, { status: 500 }));
    const chat = await app.open();
    await chat.sendMessage({ text: "Go" });
    assert.match(chat.error.message, /gateway's own model/);
    assert.equal(app.model.doStreamCalls.length, 0);
  });
});
