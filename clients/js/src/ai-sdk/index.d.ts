import type {
  ChatTransport,
  HttpChatTransportInitOptions,
  UIMessage,
  UIMessageChunk,
  UIMessageStreamOptions,
  UIMessageStreamWriter,
} from "ai";
import type { Client, Message } from "../index.js";

// Without this, a declaration file exports even what is not marked `export`.
export {};

export interface TransportOptions extends Pick<
  HttpChatTransportInitOptions<UIMessage>,
  "headers" | "body" | "credentials" | "fetch"
> {
  /** The route that calls `answerChat`. Without it, the gateway's model or agent answers, or a worker of yours. */
  api?: string;
  /** Whether the chat's own `stop()` ends the reply, and not only the showing of it. By default true. */
  stopOnAbort?: boolean;
}
export interface LoadOptions {
  /** Gives the messages before the one with this id, and none once it is the first. */
  before?: string;
  /** About how many stored messages to read, up to 1,000. A reply is never cut. By default 100. */
  limit?: number;
}

/** A chat's id is its session's id. One transport serves any number of chats. */
export class GatewayTransport<M extends UIMessage = UIMessage> implements ChatTransport<M> {
  constructor(client: Client, options?: TransportOptions);
  readonly resumeStreamIsReplay: boolean;
  /** The newest messages, oldest first. A chat that does not exist yet has none, and a damaged one rejects. */
  load(chatId: string, options?: LoadOptions): Promise<M[]>;
  /** Ends the reply that is being made, wherever it was asked for. */
  stop(chatId: string): Promise<void>;
  sendMessages(options: Parameters<ChatTransport<M>["sendMessages"]>[0]): Promise<ReadableStream<UIMessageChunk>>;
  reconnectToStream(
    options: Parameters<ChatTransport<M>["reconnectToStream"]>[0],
  ): Promise<ReadableStream<UIMessageChunk> | null>;
}

/** What the transport posts to the route. Without `turn`, it asks for the open one. */
export interface ChatRequest {
  id: string;
  turn?: number;
  /** Stores these answers, and continues their reply in `turn`. */
  continues?: ToolAnswers;
  /** Only stores these answers, because a new prompt is about to follow their reply. */
  stores?: ToolAnswers;
}
/** The outputs and approvals that the browser has for a reply's tools. */
interface ToolAnswers {
  messageId: string;
  toolParts: object[];
}
interface GenerateOptions<M extends UIMessage> {
  /** The model's context, read from the gateway. */
  messages: M[];
  /** Aborted when the turn is stopped. */
  abortSignal: AbortSignal;
  /** Adds data parts, or other streams, to the reply. */
  writer: UIMessageStreamWriter<M>;
}
/** What `streamText` returns, or an agent's `stream`. */
interface StreamResult {
  toUIMessageStream(options: any): ReadableStream<any>;
}
export interface AnswerOptions<M extends UIMessage> extends Pick<
  UIMessageStreamOptions<M>,
  "messageMetadata" | "onError" | "sendReasoning" | "sendSources"
> {
  /** Keeps `messages` to the system messages and the newest turns that fit. */
  maxTokens?: number;
  /** The prompt came from `client.waitingPrompts`, which has claimed it for this caller. */
  claimed?: boolean;
}
/**
 * `taken` means that the turn was over or had another answerer, and `stored` that the request had only answers to
 * store. For those two, `generate` was not called.
 */
export type Outcome = "completed" | "cancelled" | "failed" | "interrupted" | "taken" | "stored";

/** Streams the reply that `generate` makes into the session, and resolves when the turn is over. */
export function answerChat<M extends UIMessage = UIMessage>(
  client: Client,
  request: ChatRequest,
  generate: (options: GenerateOptions<M>) => StreamResult | void | PromiseLike<StreamResult | void>,
  options?: AnswerOptions<M>,
): Promise<Outcome>;

/** The messages to store, as with `history.append`. A reply becomes one for each step and for each tool's result. */
export function fromUIMessages(messages: UIMessage[]): Message[];
/** The reverse. It takes any session's messages, whoever wrote them. */
export function toUIMessages<M extends UIMessage = UIMessage>(messages: Message[]): M[];
