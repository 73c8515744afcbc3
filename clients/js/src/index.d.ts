import type * as T from "./types.js";

export type * from "./types.js";

export class RpcError extends Error {
  constructor(kind: T.ErrorKind, message: string, code?: number | null);
  readonly kind: T.ErrorKind;
  /** The JSON-RPC code, or null if the error did not come in a JSON-RPC reply. */
  readonly code: number | null;
}

export class Client {
  constructor(options: T.ClientOptions);
  readonly state: T.State;
  /** Why the state is `unauthorized` or `closed`. */
  readonly error: RpcError | null;
  /** Waits for the connection. One session's calls keep their order. Rejects with an `RpcError`. */
  call<M extends keyof T.Methods>(method: M, ...params: T.Arguments<M>): Promise<T.Result<M>>;
  /** Every event after `afterSeq`, once and in order, across reconnects. Returns the function that unsubscribes. */
  subscribe(sessionId: string, afterSeq: number, handlers: T.SessionHandlers): () => void;
  subscribeList(handlers: T.ListHandlers): () => void;
  onState(listener: (state: T.State) => void): () => void;
  exportSession(sessionId: string, format?: T.ExportFormat): Promise<Response>;
  close(): void;
}
