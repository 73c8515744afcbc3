// Drives dsh's storage library. Arguments: an action and a folder. The sessions come as JSON on stdin.
import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { Context } from "@deepseek-ai/cordis";
import sessionPlugin from "@deepseek-ai/dsh-session";
import jsonlPlugin from "@deepseek-ai/dsh-session-persistence-jsonl";

const [action, root] = process.argv.slice(1);
const sessions = await json(process.stdin);
const context = new Context();
await context.plugin(sessionPlugin);
await context.plugin(jsonlPlugin, { root });
const store = context.sessionPersistence;

const create = (header) => store.create({ ...header, version: 0, delegationDepth: 0, agentPreset: "standard" });
const said = (message) => ({ type: "user/message", surfaceOp: "append", data: { ...message, source: { kind: "user" } } });

// Writes one session, and returns the projections that dsh's list reads.
async function write({ header, title, turns }) {
  await create(header);
  let seq = 0;
  for (const [index, [prompt, reply]] of turns.entries()) {
    const turn = index + 1;
    const step = { turn, step: 1 };
    const message = { ...reply, source: { kind: "model", provider: "bench", model: "bench" } };
    const naming = { type: "session/title", data: { title, messageSeqs: [2], source: { kind: "fallback" } } };
    const events = [
      { type: "turn/start", data: { turn } },
      { type: "step/start", data: step },
      said(prompt),
      ...(index ? [] : [naming]),
      { type: "assistant/message", surfaceOp: "append", data: { ...step, message } },
      { type: "step/end", data: step },
      { type: "turn/end", data: { turn, reason: { kind: "completed" } } },
    ];
    await store.append(header.id, events.map((event) => ({ ...event, seq: seq++, time: header.createdAt + turn })));
  }
  const { createdAt, cwd } = header;
  const row = (val) => ({ ver: 1, seq: seq - 1, val });
  const sessionListMetadata = row({ blank: false, lastPromptAt: createdAt + turns.length });
  return { identity: { createdAt, cwd }, rows: { title: row(title), sessionListMetadata } };
}

async function generate() {
  const cached = {};
  const queue = sessions.values();
  const worker = async () => {
    for (const session of queue) cached[session.header.id] = await write(session);
  };
  await Promise.all(Array.from({ length: 16 }, worker));
  return { unit: { name: "session_projcache", version: 3 }, global: null, tables: { sessions: cached } };
}

// Returns the seconds taken. The first append makes the file, and is not timed.
async function append() {
  for (const { header } of sessions) {
    await create(header);
    await store.append(header.id, [{ type: "turn/start", seq: 0, time: Date.now(), data: { turn: 1 } }]);
  }
  const start = performance.now();
  await Promise.all(
    sessions.map(async ({ header, messages }) => {
      let seq = 1;
      for (const message of messages) await store.append(header.id, [{ ...said(message), seq: seq++, time: Date.now() }]);
    }),
  );
  const seconds = (performance.now() - start) / 1000;
  for (const { header, messages } of sessions) {
    const stored = (await store.inspect(header.id)).events.filter((event) => event.type === "user/message");
    assert.deepEqual(stored.map((event) => event.data), messages.map((message) => said(message).data));
  }
  return seconds;
}

console.log(JSON.stringify(await { generate, append }[action]()));
