// A real gateway with users, the SDK's real Chat, and a route with a mock model.

import assert from "node:assert/strict";
import { createHmac, randomUUID } from "node:crypto";
import { after, before } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Chat } from "@ai-sdk/react";
import { convertToModelMessages, stepCountIs, streamText } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Client } from "../src/index.js";
import { answerChat, GatewayTransport } from "../src/ai-sdk/index.js";
import { Gateway, until } from "./gateway.js";

const SECRET = "a secret that is long enough for HS256";
globalThis.AI_SDK_LOG_WARNINGS = false;

export function jwt(claims) {
  const encoded = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const signed = `${encoded({ alg: "HS256" })}.${encoded({ sub: "user", scope: "sessions:chat", ...claims })}`;
  return `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}`;
}

/** Starts a gateway for the file's tests. `server` is the application's client, and `browser` has only `sessions:chat`. */
export function useGateway(settings = async () => ({})) {
  const gateway = new Gateway();
  const clients = [];
  const world = {
    gateway,
    connect(options) {
      clients.push(new Client({ url: gateway.url, token: jwt(), ...options }));
      return clients.at(-1);
    },
  };
  before(async () => {
    Object.assign(process.env, { SESSIONGATE_JWT_SECRET: SECRET }, await settings());
    await gateway.start();
    world.server = world.connect({ token: gateway.token, owner: "user" });
    world.browser = world.connect();
  });
  after(async () => {
    for (const client of clients) client.close();
    await gateway.remove();
  });
  return world;
}

/** What JSON keeps, because the SDK sets many fields to undefined. */
export const plain = (value) => JSON.parse(JSON.stringify(value));
export const textOf = (message) => message?.parts.map((part) => (part.type === "text" ? part.text : "")).join("");
export const says = (chat, text) => until(() => textOf(chat.lastMessage) === text);

export const text = (...deltas) => [
  { type: "text-start", id: "t" },
  ...deltas.map((delta) => (typeof delta === "string" ? { type: "text-delta", id: "t", delta } : delta)),
  { type: "text-end", id: "t" },
];
export const call = (toolCallId, toolName, input = {}) => ({
  type: "tool-call",
  toolCallId,
  toolName,
  input: JSON.stringify(input),
});
export const never = new Promise(() => {});
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** One chat of an application. Each request to its model takes the next of `steps`: parts, and promises to wait for. */
export class App {
  id = randomUUID();
  steps = [];
  outcomes = [];
  model = new MockLanguageModelV3({
    modelId: "mock",
    doStream: async () => ({ stream: ReadableStream.from(play(this.steps.shift())) }),
  });

  constructor(world, { tools, write, ...options } = {}) {
    this.world = world;
    this.answer = (request) => {
      const generate = async ({ messages, abortSignal, writer }) => {
        write?.(writer);
        const settings = { model: this.model, tools, abortSignal, stopWhen: stepCountIs(5), onError() {} };
        return streamText({ ...settings, messages: await convertToModelMessages(messages) });
      };
      this.outcomes.push(answerChat(world.server, request, generate, options));
      return this.outcomes.at(-1);
    };
    this.route = async (_, { body }) => new Response(await this.answer(JSON.parse(body)));
  }

  /** As a new tab would. */
  async open({ client = this.world.browser, transport: options, ...init } = {}) {
    const transport = new GatewayTransport(client, {
      api: "/chat",
      fetch: (...args) => this.route(...args),
      ...options,
    });
    return new Chat({ id: this.id, transport, messages: await transport.load(this.id), ...init });
  }

  async loaded() {
    return new GatewayTransport(this.world.browser).load(this.id);
  }

  async assertStored(chat) {
    assert.deepEqual(await this.loaded(), plain(chat.messages));
  }

  call(method, params) {
    return this.world.server.call(method, { sessionId: this.id, ...params });
  }

  async events(...types) {
    return (await this.call("session.events")).events.filter(({ type }) => types.includes(type));
  }

  /** Waits until the session exists and has this many such events, and gives their data. */
  async untilEvents(type, count = 1) {
    for (let tries = 0; tries < 3000; tries++) {
      const events = await this.events(type).catch(() => []);
      if (events.length >= count) return events.map(({ data }) => data);
      await setTimeout(10);
    }
    assert.fail(`no ${type}`);
  }
}

async function* play(parts) {
  for (const part of parts) {
    if (part instanceof Promise) await part;
    else yield part;
  }
  const unified = parts.some(({ type }) => type === "tool-call") ? "tool-calls" : "stop";
  const usage = { inputTokens: { total: 10, cacheRead: 4 }, outputTokens: { total: 5, reasoning: 2 } };
  yield { type: "finish", finishReason: { unified }, usage };
}
