// `make lint-js` compiles this, to show that the declarations fit the SDK's.

import { Chat, useChat } from "@ai-sdk/react";
import { convertToModelMessages, type LanguageModel, streamText, tool, ToolLoopAgent, type UIMessage } from "ai";
import { Client } from "sessiongate-client";
import { answerChat, fromUIMessages, GatewayTransport, toUIMessages } from "sessiongate-client/ai-sdk";
// @ts-expect-error The types that only `answerChat` needs are not exported.
import type { GenerateOptions } from "sessiongate-client/ai-sdk";
import { z } from "zod";

type Mine = UIMessage<{ at: number }, { status: string }>;
declare const client: Client;
declare const model: LanguageModel;
const id = "chat";

const plain = new GatewayTransport(client);
useChat({ id, transport: plain, messages: await plain.load(id), resume: true });

const transport = new GatewayTransport<Mine>(client, { api: "/chat", headers: async () => ({ a: "b" }) });
const { messages } = useChat({ chat: new Chat({ id, transport, messages: await transport.load(id) }) });
messages[0].metadata?.at satisfies number | undefined;
// @ts-expect-error The metadata keeps its type.
messages[0].metadata?.missing;

await client.call("history.append", { sessionId: id, messages: fromUIMessages(messages) });
toUIMessages<Mine>(fromUIMessages(messages)) satisfies Mine[];

const tools = { add: tool({ inputSchema: z.object({ a: z.number() }), execute: ({ a }) => a + 1 }) };
await answerChat<Mine>(
  client,
  { id },
  async ({ messages, abortSignal, writer }) => {
    writer.write({ type: "data-status", data: "thinking" });
    // @ts-expect-error So do the data parts.
    writer.write({ type: "data-status", data: 1 });
    return streamText({ model, tools, messages: await convertToModelMessages(messages), abortSignal });
  },
  { maxTokens: 8000, messageMetadata: () => ({ at: 1 }) },
);
await answerChat(client, { id }, () => new ToolLoopAgent({ model, tools }).stream({ prompt: "Hello" }));
// @ts-expect-error Text is not a stream.
await answerChat(client, { id }, () => "Hello");
