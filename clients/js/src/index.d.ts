import type * as T from "./types.js";

export type * from "./types.js";

export type State = "connecting" | "open" | "reconnecting" | "unauthorized" | "closed";
export type ExportFormat = "markdown" | "html" | "json" | "events";
export type ErrorKind =
  | T.GatewayErrorKind
  // The client raises these itself.
  | "unauthorized" | "closed" | "disconnected" | "outcome_unknown" | "too_large";

export interface ClientOptions {
  /** The gateway's address, such as `http://127.0.0.1:8765`. */
  url: string | URL;
  /** A function is asked for a new token whenever the gateway refuses the last. It may take 3 × `heartbeatMs`. */
  token: string | (() => string | Promise<string>);
  /**
   * With the shared token, act for the user whose tokens have this `sub`. For the sessions that have no owner, give
   * null or leave the option out. An `undefined` or empty value is a TypeError.
   */
  owner?: string | null;
  /** By default the global class, or else that of the `ws` package. */
  WebSocket?: new (url: string, protocols: string[]) => unknown;
  /** The silence after which the connection is probed; as long again and it is replaced. By default 10,000. */
  heartbeatMs?: number;
}
export interface SessionHandlers {
  onEvents(events: T.Event[]): void;
  /** The subscription is over, because the log is gone, replaced or damaged, or the token is refused. */
  onClosed?(error: RpcError): void;
}
export interface SubscribeOptions {
  /** With `links`, a large `data:` URL comes as a link, unless another subscriber to the session wants it inline. */
  attachments?: "inline" | "links";
  /** The `logId` that `session.open` gave. If the log has been replaced since, the subscription is closed. */
  logId?: string;
}
/** A string is the path of a file, under Node. */
export type UploadSource = Blob | ArrayBuffer | ArrayBufferView | ReadableStream | AsyncIterable<Uint8Array> | string;
export interface DownloadOptions {
  /** The first byte, and the one after the last, as for `slice`. */
  start?: number;
  end?: number;
  signal?: AbortSignal;
}
export interface ListHandlers {
  onChanged?(summary: T.Summary): void;
  onRemoved?(sessionId: string): void;
  /** A search or the trash may now give something else. */
  onStale?(lists: ("search" | "trash")[]): void;
  /** The subscription has begun, or begun again: load the list now. */
  onReset?(): void;
}

export class RpcError extends Error {
  constructor(kind: ErrorKind, message: string, code?: number | null);
  readonly kind: ErrorKind;
  /** The JSON-RPC code, or null if the error did not come in a JSON-RPC reply. */
  readonly code: number | null;
}

export class Client {
  constructor(options: ClientOptions);
  readonly state: State;
  /** Why the state is `unauthorized` or `closed`. */
  readonly error: RpcError | null;
  /** Waits for the connection. One session's calls keep their order. Rejects with an `RpcError`. */
  call<M extends keyof T.Methods>(method: M, ...params: T.Arguments<M>): Promise<T.Result<M>>;
  /** Every event after `afterSeq`, once and in order, across reconnects. Returns the function that unsubscribes. */
  subscribe(sessionId: string, afterSeq: number, handlers: SessionHandlers, options?: SubscribeOptions): () => void;
  subscribeList(handlers: ListHandlers): () => void;
  /** Every owner's waiting prompts, each claimed as you ask for it, until the client is closed. Needs the shared token. */
  waitingPrompts(): AsyncGenerator<T.WaitingPrompt, void>;
  onState(listener: (state: State) => void): () => void;
  exportSession(sessionId: string, format?: ExportFormat): Promise<Response>;
  /** Stores an attachment, and resolves to the URL for an `image` or `file` block. */
  upload(source: UploadSource, options?: { signal?: AbortSignal }): Promise<string>;
  /** Reads a link or a `data:` URL. Any other URL is refused, so the token goes nowhere but to the gateway. */
  download(url: string, options?: DownloadOptions): Promise<Response>;
  close(): void;
}
