import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { validateUIMessages } from "ai";
import { fromUIMessages, GatewayTransport } from "../src/ai-sdk/index.js";
import { App, plain, text, useGateway } from "./ai-sdk-support.js";

const providerMetadata = { acme: { signature: "c2ln" } };
const PICTURE = `data:image/png;base64,${Buffer.alloc(6000, 7).toString("base64")}`;
const allowed = { id: "q", approved: true, reason: "fine" };
const TOOL_STATES = [
  { state: "input-streaming" },
  { state: "input-streaming", input: { city: "Os" }, rawInput: '{"city":"Os' },
  {
    state: "input-available",
    input: {},
    title: "Weather",
    toolMetadata: { a: 1 },
    callProviderMetadata: providerMetadata,
  },
  { state: "approval-requested", input: "text", approval: { id: "q", signature: "s" } },
  { state: "approval-responded", input: null, approval: allowed },
  { state: "output-denied", input: {}, approval: { id: "q", approved: false } },
  { state: "output-error", errorText: "", rawInput: "{" },
  { state: "output-error", input: {}, errorText: "No such city", approval: allowed },
  { state: "output-available", input: {}, output: 1, preliminary: true },
  {
    state: "output-available",
    input: {},
    output: [],
    providerExecuted: true,
    resultProviderMetadata: providerMetadata,
  },
  ...[null, undefined, "", "12", 12, false, { deep: ["é"] }].map((output) => ({
    state: "output-available",
    input: {},
    output,
  })),
];
const PARTS = [
  { type: "step-start" },
  { type: "text", text: "" },
  { type: "text", text: "Hi 🙂", state: "streaming", providerMetadata },
  { type: "reasoning", id: "r", text: "Hm", state: "done", providerMetadata },
  { type: "source-url", sourceId: "s", url: "https://example.com/", title: "Example" },
  { type: "source-document", sourceId: "d", mediaType: "application/pdf", title: "Times", filename: "t.pdf" },
  { type: "file", mediaType: "image/png", filename: "a.png", url: PICTURE },
  { type: "file", mediaType: "text/plain", url: "https://example.com/a.txt", providerMetadata },
  { type: "file", mediaType: "application/pdf", filename: "", url: "", providerReference: { acme: "file-1" } },
  { type: "reasoning-file", mediaType: "image/svg+xml", url: "data:image/svg+xml,<svg/>" },
  { type: "custom", kind: "acme.mark", providerMetadata },
  { type: "steering-message", id: "m", parts: [{ type: "text", text: "Shorter" }] },
  { type: "data-status", id: "x", data: null },
  { type: "of-a-later-release", anything: [1] },
  { type: "tool-long-id", toolCallId: "c".repeat(900), state: "output-available", input: {}, output: 1 },
  ...TOOL_STATES.map((rest, n) => ({ type: "tool-get-weather", toolCallId: `s${n}`, ...rest })),
  ...TOOL_STATES.map((rest, n) => ({ type: "dynamic-tool", toolName: "mcp", toolCallId: `d${n}`, ...rest })),
];

describe("messages", () => {
  const world = useGateway();

  async function stored(messages) {
    const app = new App(world);
    await app.call("session.create");
    await app.call("history.append", { messages });
    return app;
  }

  test("every kind of part comes back equal, alone and in any order and role", async () => {
    let seed = 1;
    const pick = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
    const mixes = Array.from({ length: 150 }, () => [...new Set(Array.from({ length: 8 }, () => pick(PARTS)))]);
    const messages = [[], PARTS, ...PARTS.map((part) => [part]), ...mixes].flatMap((parts, n) => {
      const hasTools = parts.some((part) => part.toolCallId);
      const roles = hasTools ? ["assistant"] : ["user", "assistant", "system"];
      return roles.map((role) => ({ id: `${role}${n}`, role, parts, metadata: pick([undefined, null, 0, { at: n }]) }));
    });
    const app = await stored(fromUIMessages(messages));
    assert.deepEqual(await new GatewayTransport(world.connect()).load(app.id, { limit: 1000 }), plain(messages));
  });

  test("older messages come in whole replies", async () => {
    const steps = (n) => Array.from({ length: n }, () => [PARTS[0], PARTS.at(-1)]).flat();
    const messages = [0, 1, 40, 2, 1, 7].flatMap((size, n) => [
      { id: `p${n}`, role: "user", parts: [PARTS[2]] },
      { id: `r${n}`, role: "assistant", parts: steps(size) },
    ]);
    const app = await stored(fromUIMessages(messages));
    const transport = new GatewayTransport(world.connect());
    const pages = [await transport.load(app.id, { limit: 5 })];
    while (pages[0].length) pages.unshift(await transport.load(app.id, { before: pages[0][0].id, limit: 5 }));
    assert.deepEqual(pages.flat(), messages);
    assert.deepEqual(
      pages.map((page) => page.length),
      [0, 6, 2, 2, 2],
    );
  });

  test("another writer's session loads as valid messages, and a route can answer in it", async () => {
    const url = await world.server.upload(new Blob(["Vienna 09:00"]));
    const lost = { type: "file", url: `/blobs/${"0".repeat(64)}`, mediaType: "text/plain" };
    const result = (callId, text, isError) => ({
      type: "tool-result",
      callId,
      content: [{ type: "text", text }],
      isError,
    });
    const calls = [
      { type: "tool-call", id: "a", name: "Bash", arguments: '{"command":"ls"}' },
      { type: "tool-call", id: "b", name: "patch", arguments: "*** Begin" },
    ];
    const app = await stored([
      { id: "p", role: "user", content: [{ type: "file", url, mediaType: "text/plain", name: "t.txt" }, lost] },
      { id: "r1", role: "assistant", content: calls },
      { role: "tool", content: [result("b", "Bad patch", true), result("a", "t.txt")] },
      { role: "user", content: "Injected", source: { kind: "hook" } },
      { id: "r2", role: "assistant", content: "Done" },
    ]);
    const file = {
      type: "file",
      filename: "t.txt",
      mediaType: "text/plain",
      url: `data:text/plain;base64,${btoa("Vienna 09:00")}`,
    };
    const parts = [
      { type: "step-start" },
      {
        type: "dynamic-tool",
        toolName: "Bash",
        toolCallId: "a",
        state: "output-available",
        input: { command: "ls" },
        output: "t.txt",
      },
      {
        type: "dynamic-tool",
        toolName: "patch",
        toolCallId: "b",
        state: "output-error",
        input: "*** Begin",
        errorText: "Bad patch",
      },
      { type: "step-start" },
      { type: "text", text: "Done", state: "done" },
    ];
    const chat = await app.open();
    assert.deepEqual(chat.messages, [
      { id: "p", role: "user", parts: [file, lost] },
      { id: "r1", role: "assistant", parts },
    ]);
    await validateUIMessages({ messages: chat.messages });

    app.steps.push(text("At nine"));
    await chat.sendMessage({ text: "When?", files: [{ ...file, url }] });
    await app.assertStored(chat);
    const sent = JSON.stringify(app.model.doStreamCalls[0].prompt);
    assert.equal(sent.split(btoa("Vienna 09:00")).length, 3);
    assert.match(sent, /missing or too large.*Injected/);
  });

  test("the main entry loads without the SDK", () => {
    const folder = mkdtempSync(join(tmpdir(), "sessiongate-"));
    for (const name of ["src", "package.json"])
      cpSync(new URL(`../${name}`, import.meta.url), join(folder, name), { recursive: true });
    const script = 'console.log(typeof (await import("sessiongate-client")).Client)';
    const printed = execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: folder });
    rmSync(folder, { recursive: true });
    assert.equal(String(printed).trim(), "function");
  });
});
