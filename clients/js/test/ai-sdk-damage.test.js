import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, describe, test } from "node:test";
import { GatewayTransport } from "../src/ai-sdk/index.js";
import { App, useGateway } from "./ai-sdk-support.js";

const EXCHANGES = 10;
/** Where each log is spoiled, given its length. */
const PLACES = {
  "its header": () => 20,
  "its first turn": (length, headerLength) => headerLength + 20,
  "the middle": (length) => length >> 1,
};

describe("a damaged chat", { timeout: 120_000 }, () => {
  const world = useGateway();
  const apps = {};

  before(async () => {
    const folder = join(world.gateway.data, "sessions");
    const fileOf = (app) => join(folder, readdirSync(folder).find((name) => name.includes(app.id)));
    const spoiled = new Map();
    for (const [place, offsetOf] of Object.entries(PLACES)) {
      const app = (apps[place] = new App(world));
      await app.call("session.create");
      const headerLength = readFileSync(fileOf(app)).length;
      for (let n = 0; n < EXCHANGES; n++) {
        await app.call("session.prompt", { messageId: `q${n}`, content: `Question ${n}` });
        await app.call("session.stop");
      }
      const bytes = readFileSync(fileOf(app));
      bytes[offsetOf(bytes.length, headerLength)] ^= 0xff;
      spoiled.set(fileOf(app), bytes);
    }
    await world.gateway.stop("SIGKILL");
    for (const [file, bytes] of spoiled) writeFileSync(file, bytes);
    rmSync(join(world.gateway.data, "cache"), { recursive: true, force: true });
    await world.gateway.start();
  });

  for (const place of Object.keys(PLACES)) {
    test(`is not taken for a whole one when the damage is in ${place}`, async () => {
      const app = apps[place];
      const transport = new GatewayTransport(world.browser);
      const continues = { messageId: "reply", toolParts: [] };
      const reads = {
        load: () => transport.load(app.id),
        older: () => transport.load(app.id, { before: `q${EXCHANGES - 1}` }),
        resume: () => transport.reconnectToStream({ chatId: app.id }),
        answer: () => app.answer({ id: app.id, turn: EXCHANGES }),
        continue: () => app.answer({ id: app.id, turn: EXCHANGES + 1, continues }),
      };
      const kinds = {};
      for (const [name, read] of Object.entries(reads)) kinds[name] = await read().catch((error) => error.kind);
      assert.deepEqual(kinds, Object.fromEntries(Object.keys(reads).map((name) => [name, "damaged"])));
      assert.equal(app.model.doStreamCalls.length, 0);
    });
  }

  test("is refused when the damage comes to light only as its messages are read", async () => {
    const client = {
      async call(method, params) {
        const result = await world.browser.call(method, params);
        if (method === "session.peek") result.session.damaged = false;
        if (result.damage) result.damage.kind = "unsupported";
        return result;
      },
    };
    const transport = new GatewayTransport(client);
    for (const options of [{}, { before: "q1" }]) {
      await assert.rejects(transport.load(apps["the middle"].id, options), { kind: "unsupported" });
    }
  });
});
