import type { RpcError } from "./index.js";

export type State = "connecting" | "open" | "reconnecting" | "unauthorized" | "closed";
export type ExportFormat = "markdown" | "html" | "json" | "events";
export type ErrorKind =
  | "parse_error" | "invalid_request" | "method_not_found" | "invalid_params" | "internal" | "not_found" | "conflict"
  | "turn_open" | "turn_closed" | "damaged" | "unsupported" | "storage" | "overloaded"
  // The client's own:
  | "unauthorized" | "closed" | "disconnected" | "outcome_unknown" | "too_large";

export interface ClientOptions {
  /** The gateway's address, such as `http://127.0.0.1:8765`. */
  url: string | URL;
  token: string;
  /** By default the global class, or else that of the `ws` package. */
  WebSocket?: new (url: string, protocols: string[]) => unknown;
  /** The silence after which the connection is probed; as long again and it is replaced. By default 10,000. */
  heartbeatMs?: number;
}
export interface SessionHandlers {
  onEvents(events: Event[]): void;
  /** The subscription is over, because the log is gone, replaced or damaged, or the token is refused. */
  onClosed?(error: RpcError): void;
}
export interface ListHandlers {
  onChanged?(summary: Summary): void;
  onRemoved?(sessionId: string): void;
  /** The subscription has begun, or begun again: load the list now. */
  onReset?(): void;
}

type Fields = Record<string, unknown>;

export type Block = { meta?: Fields } & (
  | { type: "text"; text: string }
  | { type: "reasoning"; text: string }
  | { type: "image"; url: string }
  | { type: "data"; value: unknown }
  | { type: "tool-call"; id: string; name: string; arguments: string }
  | { type: "tool-result"; callId: string; content: Block[]; isError?: boolean; code?: string }
);
export interface Message {
  id: string;
  role: "system" | "user" | "assistant" | "tool";
  content: Block[];
  source?: { kind: string } & Fields;
  time?: number;
  interrupted?: boolean;
  meta?: Fields;
}
export type NewMessage = Omit<Message, "id" | "content"> & { id?: string; content: string | Block[] };
export interface Draft { messageId: string; kind: "text" | "reasoning"; text: string }

interface Labels {
  title?: string | null; cwd?: string | null; pinned?: boolean; archived?: boolean; tags?: string[]; meta?: Fields;
}
interface Replacement<M> { messages: M[]; reason?: string; sourceSequences?: number[] }
interface Imported<M> { source: Fields; messages: M[]; goal?: Fields; modelRef?: string; modelIdentity?: string }
interface InTurn<M> {
  "turn/start": { runner?: string; timeoutMs?: number };
  "user/message": { message: M };
  "assistant/chunk": Draft;
  "assistant/message": { message: M; usage?: Fields };
  "tool/start": { callId: string };
  "tool/result": { message: M };
  "turn/heartbeat": Record<string, never>;
  "turn/end": { status: "completed" | "cancelled" | "failed" | "interrupted"; error?: string; usage?: Fields };
}
interface AnyTime<M> {
  "message/upsert": { message: M; reason?: string };
  "message/retract": { messageIds: string[]; reason?: string };
  "history/replace": Replacement<M>;
  "legacy/import": Imported<M>;
  "context/replace": Replacement<M>;
  "session/update": Labels;
}
type Tagged<Table> = { [K in keyof Table]: { type: K; data: Table[K] } }[keyof Table];
type EventOf<M> =
  | (Tagged<InTurn<M>> & { turn: number })
  | ((Tagged<AnyTime<M>> | { type: `x-${string}`; data: Fields }) & { turn?: number });
export type NewEvent = EventOf<NewMessage>;
export type Event = (EventOf<Message> | { type: "session/end-seed"; turn?: undefined; data: Record<string, never> }) & {
  seq: number; time: number; ignorable?: boolean; op?: Fields;
};

export interface Summary {
  sessionId: string; createdAt: number; updatedAt: number; title: string | null; cwd: string | null;
  parentSessionId: string | null; pinned: boolean; archived: boolean; tags: string[]; meta: Fields;
  blank: boolean; running: boolean; damaged: boolean;
}
export interface Item { message: Message; version: number; seq: number }
export interface Page {
  status: "ready" | "preparing" | "damaged";
  seq: number; items: Item[]; olderCursor: string | null; newerCursor: string | null;
  progress?: number; damage?: { cause: string };
}
export interface Hit {
  sessionId: string; messageId: string; title: string | null; snippet: string;
  /** `[start, end)` in code points: index `[...snippet]`. */
  matches: [number, number][];
}
export interface TrashItem { session: Summary; deletedAt: number; bytes: number }
export interface Status { version: string; sessions: number; live: number; pending: number; pendingRows: number; model: string | null }

type None = Record<string, never>;
interface Of { sessionId: string }
interface Guarded extends Of { opId?: string; baseSeq?: number }
interface Paging { limit?: number; cursor?: string | null }
interface Listed<I> { items: I[]; nextCursor: string | null }
interface One { session: Summary }
interface Written { seq: number }
interface Peeked extends One, Written { turn: number; projections: Fields }
interface Creation {
  sessionId?: string; cwd?: string | null; title?: string | null; meta?: Fields; createdAt?: number;
  parentSessionId?: string | null;
}
interface Loss { offset: number; bytes: number; afterSeq: number; events: number | null; cause: string }

/** Each method's parameters and result. */
export interface Methods {
  "rpc.discover": [None, Fields];
  "gateway.status": [None, Status];
  "gateway.reindex": [None, Status];
  "gateway.stats": [{ limit?: number }, {
    sessions: number; logBytes: number; cacheBytes: number; trashBytes: number; asideBytes: number;
    largest: { sessionId: string; title: string | null; bytes: number }[];
  }];
  "session.list": [
    Paging & { cwd?: string | null; tag?: string | null; pinned?: boolean | null; hideBlank?: boolean; archived?: boolean },
    Listed<Summary> & { pending: number },
  ];
  "session.create": [Creation, One];
  "session.import": [Creation & Imported<NewMessage> & { once?: string }, One & Written];
  "session.fork": [Of & { atSeq?: number | null; newSessionId?: string }, One];
  "session.delete": [Of & { purge?: boolean }, { purged: boolean }];
  "session.restore": [Of & { deletedAt?: number }, One];
  "session.verify": [Of, { events: number; bytes: number; tornBytes: number; problem: { kind: string; cause: string } | null }];
  "session.repair": [Of, One & { repaired: boolean; keptEvents: number; lost: Loss[]; original: string | null }];
  "session.compact": [Of, { bytesBefore: number; bytesAfter: number; skipped: string | null }];
  "session.open": [Of & { limit?: number }, Peeked & { history: Page; drafts: Draft[] }];
  "session.peek": [Of, Peeked];
  "session.update": [Of & Labels, One];
  "session.append": [Guarded & { events: NewEvent[] }, Written];
  "session.events": [Of & { afterSeq?: number; limit?: number }, { events: Event[]; hasMore: boolean; damage?: { cause: string } }];
  "session.prompt": [Guarded & { content: string | Block[]; messageId?: string }, Written & { turn: number; messageId: string }];
  "session.stop": [Of & { turn?: number | null; discard?: boolean }, Written & { stopped: boolean }];
  "session.search": [Paging & { query: string; sessionId?: string | null; cwd?: string | null }, Listed<Hit> & { pending: number }];
  "trash.list": [Paging, Listed<TrashItem>];
  "trash.empty": [{ sessionId?: string }, { purged: number }];
  "history.page": [Of & Paging & { asOfSeq?: number | null }, Page];
  "history.window": [Of & { messageId: string; before?: number; after?: number; asOfSeq?: number | null }, Page];
  "history.context": [Of & { format?: "native" | "openai" }, Written & { messages: Message[] | Fields[] }];
  "history.versions": [Of & { messageId: string; cursor?: string | null }, Listed<Item>];
  "history.append": [Guarded & { messages: NewMessage[] }, Written & { messageIds: string[] }];
  "history.replace": [Guarded & Replacement<NewMessage>, Written];
  "history.upsert": [Guarded & { message: NewMessage; reason?: string }, Written];
  "history.retract": [Guarded & { messageIds: string[]; reason?: string }, Written];
  "markdown.render": [{ texts: string[] }, { html: string[] }];
  // `Client.subscribe` and `Client.subscribeList` make these four calls for you.
  "session.subscribe": [Of & { afterSeq: number }, { subscribed: boolean }];
  "session.unsubscribe": [Of, { subscribed: boolean }];
  "list.subscribe": [None, { subscribed: boolean }];
  "list.unsubscribe": [None, { subscribed: boolean }];
}
export type Params<M extends keyof Methods> = Methods[M][0];
export type Result<M extends keyof Methods> = Methods[M][1];
export type Arguments<M extends keyof Methods> = {} extends Params<M> ? [params?: Params<M>] : [params: Params<M>];

export {};
