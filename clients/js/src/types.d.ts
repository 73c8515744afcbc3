// Generated from the methods in gateway/rpc by `make generate`. Do not edit.

type Fields = Record<string, unknown>;

/** The kinds of error that the gateway answers with. */
export type GatewayErrorKind =
  | "parse_error"
  | "invalid_request"
  | "method_not_found"
  | "internal"
  | "invalid_params"
  | "not_found"
  | "conflict"
  | "turn_open"
  | "turn_closed"
  | "damaged"
  | "unsupported"
  | "storage"
  | "overloaded"
  | "forbidden";

export interface Appended {
  messageIds: string[];
  seq: number;
}

export interface Approval {
  id: string;
  callId: string | null;
  title: string;
  options: ApprovalOption[];
}

export interface ApprovalOption {
  id: string;
  name: string;
  kind?: "allow_always" | "allow_once" | "reject_always" | "reject_once";
}

export interface BadAttachment {
  url: string;
  kind: "damaged" | "missing";
}

export type Block = TextBlock | ReasoningBlock | ToolCallBlock | ToolResultBlock | ImageBlock | FileBlock | DataBlock;

export interface Branch {
  seq: number;
  time: number;
  reason: string | null;
  afterMessageId: string | null;
  firstMessageId: string;
  role: "assistant" | "system" | "tool" | "user";
  preview: string;
  count: number;
  restored: boolean;
}

export interface Branches {
  items: Branch[];
  nextCursor: string | null;
}

export interface Claimed {
  claimed: boolean;
}

export interface Compacted {
  bytesBefore: number;
  bytesAfter: number;
  skipped: string | null;
  alreadyCompact: boolean;
}

export interface CompactionMark {
  type: "compaction";
  seq: number;
  time: number;
  reason?: string;
  summary?: string;
}

export type Content = string | Block[];

export interface Context {
  seq: number;
  messages: Message[] | Fields[];
  tokens?: number;
  omitted?: Omitted | null;
}

export interface Damage {
  cause: string;
  kind: "damaged" | "unsupported";
}

export interface DataBlock {
  type: "data";
  value: unknown;
  meta?: Fields;
}

export interface Deleted {
  purged: boolean;
}

export interface Draft {
  messageId: string;
  kind: "reasoning" | "text";
  text: string;
}

export interface Emptied {
  purged: number;
}

export interface Erased {
  erased: Holdings | null;
}

/** An event as it is stored and returned. */
export type Event = { seq: number; time: number; turn?: number; ignorable?: boolean; op?: Fields } & (
  | { type: "turn/start"; turn: number; data: { runner?: string; timeoutMs?: number } }
  | {
      type: "turn/end";
      turn: number;
      data: { status: "cancelled" | "completed" | "failed" | "interrupted"; error?: string; usage?: Fields };
    }
  | { type: "turn/heartbeat"; turn: number; data: Record<string, never> }
  | { type: "user/message"; turn: number; data: { message: Message } }
  | { type: "assistant/chunk"; turn: number; data: { messageId: string; kind: "reasoning" | "text"; text: string } }
  | { type: "assistant/message"; turn: number; data: { message: Message; usage?: Fields } }
  | { type: "tool/start"; turn: number; data: { callId: string } }
  | { type: "tool/result"; turn: number; data: { message: Message } }
  | { type: "message/upsert"; data: { message: Message; reason?: string } }
  | { type: "message/retract"; data: { messageIds: string[]; reason?: string } }
  | { type: "history/replace"; data: { messages: Message[]; reason?: string; sourceSequences?: number[] } }
  | {
      type: "legacy/import";
      data: { messages: Message[]; source: Fields; goal?: Fields; modelRef?: string; modelIdentity?: string };
    }
  | { type: "context/replace"; data: { messages: Message[]; reason?: string; sourceSequences?: number[] } }
  | {
      type: "session/update";
      data: {
        title?: string | null;
        cwd?: string | null;
        pinned?: boolean;
        archived?: boolean;
        tags?: string[];
        meta?: Fields;
      };
    }
  | { type: "session/end-seed"; turn?: undefined; data: Record<string, never> }
  | { type: "turn/retry"; turn: number; data: { promptId: string; messageIds: string[] } }
  | { type: "model/retry"; turn: number; data: { attempt: number; delayMs: number; error: string } }
  | { type: "message/annotate"; data: { messageId: string; annotations: Fields; exportSeq?: number } }
  | {
      type: "approval/request";
      turn: number;
      data: { id: string; title: string; options: ApprovalOption[]; callId?: string };
    }
  | { type: "approval/answer"; turn: number; data: { approvalId: string; optionId?: string } }
  | { type: "agent/choice"; data: { agent: string | null } }
  | { type: "agent/session"; turn: number; data: { agent: string; id: string; cwd: string; logId: string } }
  | { type: `x-${string}`; data: Fields }
);

export interface EventPage {
  events: Event[];
  hasMore: boolean;
  damage?: Damage;
}

export interface FileBlock {
  type: "file";
  url: string;
  mediaType: string;
  name?: string;
  meta?: Fields;
}

export interface FileProblem {
  path: string;
  cause: string;
}

export interface Following {
  subscribed: boolean;
  logId: string;
}

/**
 * About `messages` were lost here, or an unknown number if null. The next `unchecked` may hold wrong text.
 *
 * If it is `repairable`, the log was cut short here, and `session.repair` can bring the messages back.
 */
export interface Gap {
  messages: number | null;
  unchecked: number;
  repairable?: boolean;
}

export interface Hit {
  sessionId: string;
  messageId: string;
  title: string | null;
  snippet: string;
  /** `[start, end)` in code points: index `[...snippet]`. */
  matches: [number, number][];
  in: "context" | "prompt" | "reasoning" | "reply" | "summary" | "title" | "tool-call" | "tool-result";
  time: number;
  tool: string | null;
  cwd: string | null;
  archived: boolean;
  count?: number;
}

export interface Hits {
  items: Hit[];
  nextCursor: string | null;
  pending: number;
}

/** What one owner has stored. */
export interface Holdings {
  owner: string | null;
  ownerHash: string;
  sessions: number;
  trashed: number;
  attachments: number;
  logBytes: number;
  trashBytes: number;
  asideBytes: number;
  attachmentBytes: number;
  bytes: number;
}

export interface Ids {
  present: string[];
  trashed: string[];
}

export interface ImageBlock {
  type: "image";
  url: string;
  meta?: Fields;
}

/** The last import since the gateway started. It has `failed` if it ended early, and then `problem` says why. */
export interface ImportStatus {
  state: "done" | "failed" | "idle" | "running";
  startedAt: number | null;
  fraction: number;
  imported: number;
  unchanged: number;
  skipped: number;
  failed: number;
  badLines: number;
  failures: FileProblem[];
  omissions: FileProblem[];
  problem: string | null;
}

export interface Imported {
  session: Summary;
  seq: number;
  logId: string;
}

export interface Item {
  message: Message;
  version: number;
  seq: number;
  gapBefore?: Gap;
  marks?: (TurnEndMark | CompactionMark)[];
  annotations?: Fields;
}

/** A place where the text is, or may be, and from which it was not removed. `sessionId` is null for an upload. */
export interface LeftAlone {
  sessionId: string | null;
  deletedAt: number | null;
  kind: "binary_attachment" | "busy" | "damaged" | "session_id" | "shared_attachment" | "unsupported";
  cause: string;
}

/** A stretch of the original file that could not be read as it was. */
export interface Loss {
  offset: number;
  bytes: number;
  afterSeq: number;
  events: number | null;
  cause: string;
  messages: number | null;
  recovered: number;
  unchecked: string[];
}

/** A message as it is stored and returned. */
export interface Message {
  id: string;
  role: "assistant" | "system" | "tool" | "user";
  content: Block[];
  source?: { kind: string } & Fields;
  time?: number;
  interrupted?: boolean;
  meta?: Fields;
}

export interface ModelUsage {
  replies: number;
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
  cost: number | null;
  knownCost: number;
  unpricedReplies: number;
  model: string | null;
}

/** An event as it is sent. */
export type NewEvent = { turn?: number } & (
  | { type: "turn/start"; turn: number; data: { runner?: string; timeoutMs?: number } }
  | {
      type: "turn/end";
      turn: number;
      data: { status: "cancelled" | "completed" | "failed" | "interrupted"; error?: string; usage?: Fields };
    }
  | { type: "turn/heartbeat"; turn: number; data: Record<string, never> }
  | { type: "user/message"; turn: number; data: { message: NewMessage } }
  | { type: "assistant/chunk"; turn: number; data: { messageId: string; kind: "reasoning" | "text"; text: string } }
  | { type: "assistant/message"; turn: number; data: { message: NewMessage; usage?: Fields } }
  | { type: "tool/start"; turn: number; data: { callId: string } }
  | { type: "tool/result"; turn: number; data: { message: NewMessage } }
  | { type: "message/upsert"; data: { message: NewMessage; reason?: string } }
  | { type: "message/retract"; data: { messageIds: string[]; reason?: string } }
  | { type: "history/replace"; data: { messages: NewMessage[]; reason?: string; sourceSequences?: number[] } }
  | {
      type: "legacy/import";
      data: { messages: NewMessage[]; source: Fields; goal?: Fields; modelRef?: string; modelIdentity?: string };
    }
  | { type: "context/replace"; data: { messages: NewMessage[]; reason?: string; sourceSequences?: number[] } }
  | {
      type: "session/update";
      data: {
        title?: string | null;
        cwd?: string | null;
        pinned?: boolean;
        archived?: boolean;
        tags?: string[];
        meta?: Fields;
      };
    }
  | { type: "model/retry"; turn: number; data: { attempt: number; delayMs: number; error: string } }
  | {
      type: "approval/request";
      turn: number;
      data: { id: string; title: string; options: ApprovalOption[]; callId?: string };
    }
  | { type: "approval/answer"; turn: number; data: { approvalId: string; optionId?: string } }
  | { type: `x-${string}`; data: Fields }
);

/** A message as it may be sent: a missing id is generated, and a string becomes one text block. */
export interface NewMessage {
  role: "assistant" | "system" | "tool" | "user";
  content: Content;
  id?: string;
  source?: { kind: string } & Fields;
  time?: number;
  interrupted?: boolean;
  meta?: Fields;
}

export interface Omitted {
  lastMessageId: string;
  count: number | null;
  systemMessages: boolean;
}

export interface OneSession {
  session: Summary;
}

export interface Opened {
  session: Summary;
  seq: number;
  turn: number;
  projections: Fields;
  logId: string;
  agent: string | null;
  approvals: Approval[];
  drafts: Draft[];
  history: Page;
}

export interface OwnerList {
  items: Holdings[];
  nextCursor: string | null;
}

export interface Page {
  status: "damaged" | "preparing" | "ready";
  seq: number;
  items: Item[];
  olderCursor: string | null;
  newerCursor: string | null;
  progress?: number;
  damage?: Damage;
  gapAtEnd?: Gap;
}

export interface Peeked {
  session: Summary;
  seq: number;
  turn: number;
  projections: Fields;
  logId: string;
  agent: string | null;
  approvals: Approval[];
}

export interface Problem {
  kind: string;
  cause: string;
}

export interface Prompt {
  messageId: string;
  preview: string;
  time: number | null;
}

export interface PromptList {
  items: WaitingPrompt[];
}

export interface Prompted {
  messageId: string;
  seq: number;
  turn: number;
}

export interface Prompts {
  items: Prompt[];
  nextCursor: string | null;
}

export interface Pruned {
  items: PrunedSession[];
  spared: SparedSession[];
  nextCursor: string | null;
}

export interface PrunedSession {
  sessionId: string;
  title: string | null;
  writtenAt: number;
  bytes: number;
}

export interface ReasoningBlock {
  type: "reasoning";
  text: string;
  meta?: Fields;
}

export interface Redacted {
  replacements: number;
  items: RedactedLog[];
  removedOriginals: string[];
  removedUploads: number;
  left: LeftAlone[];
}

/** A session that was rewritten, or with `deletedAt`, one in the trash. */
export interface RedactedLog {
  sessionId: string;
  deletedAt: number | null;
  replacements: number;
  stoppedReply: boolean;
}

export interface Rendered {
  html: string[];
}

export interface Repaired {
  session: Summary;
  repaired: boolean;
  keptEvents: number;
  lost: Loss[];
  original: string | null;
  lostMessages: number | null;
}

export interface SessionList {
  items: Summary[];
  nextCursor: string | null;
  pending: number;
}

export interface SessionSize {
  sessionId: string;
  title: string | null;
  bytes: number;
}

export interface SparedSession {
  sessionId: string;
  reason: "failed" | "pinned" | "running" | "unreadable" | "written";
}

export interface Stats {
  sessions: number;
  logBytes: number;
  cacheBytes: number;
  trashBytes: number;
  asideBytes: number;
  largest: SessionSize[];
  attachments: number;
  attachmentBytes: number;
}

export interface Status {
  version: string;
  sessions: number;
  live: number;
  pending: number;
  pendingRows: number;
  model: string | null;
  unfinishedRedactions: (string | null)[];
  watch: WatchStatus | null;
  agents: string[];
  transcriptImport: ImportStatus | null;
  scope: string;
}

export interface Stopped {
  seq: number;
  stopped: boolean;
}

export interface Subscribed {
  subscribed: boolean;
}

export interface Summary {
  sessionId: string;
  createdAt: number;
  updatedAt: number;
  blank: boolean;
  running: boolean;
  title: string | null;
  cwd: string | null;
  parentSessionId: string | null;
  pinned: boolean;
  archived: boolean;
  tags: string[];
  meta: Fields;
  damaged: boolean;
  tool: string | null;
  model: string | null;
  messageCount: number | null;
  relation: "fork" | "subagent" | null;
}

export interface TextBlock {
  type: "text";
  text: string;
  meta?: Fields;
}

export interface ToolCallBlock {
  type: "tool-call";
  id: string;
  name: string;
  arguments: string;
  meta?: Fields;
}

export interface ToolResultBlock {
  type: "tool-result";
  callId: string;
  content: Block[];
  isError?: boolean;
  code?: string;
  meta?: Fields;
}

/** Of one tool's `transcripts`, the `pending` ones have not been imported as they are now. */
export interface ToolTranscripts {
  tool: string;
  transcripts: number;
  pending: number;
}

export interface TranscriptScan {
  items: ToolTranscripts[];
}

export interface TrashItem {
  session: Summary;
  deletedAt: number;
  bytes: number;
}

export interface TrashList {
  items: TrashItem[];
  nextCursor: string | null;
  trashDays: number | null;
}

export interface TrashedEvents {
  events: Event[];
  hasMore: boolean;
  nextCursor: string | null;
  damage?: Damage;
}

export interface TurnEndMark {
  type: "turn-end";
  seq: number;
  time: number;
  status: "cancelled" | "failed" | "interrupted";
  error?: string;
  retry?: boolean;
}

export interface UsageGroup {
  replies: number;
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
  cost: number | null;
  knownCost: number;
  unpricedReplies: number;
  key: string | null;
  title?: string | null;
  models?: ModelUsage[];
}

export interface UsageReport {
  items: UsageGroup[];
  nextCursor: string | null;
  total: UsageTotal;
  unpricedModels: (string | null)[];
  pending: number;
}

export interface UsageTotal {
  replies: number;
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
  cost: number | null;
  knownCost: number;
  unpricedReplies: number;
}

export interface Verified {
  events: number;
  bytes: number;
  tornBytes: number;
  problem: Problem | null;
  badAttachments: BadAttachment[];
}

export interface Versions {
  items: Item[];
  nextCursor: string | null;
}

export interface WaitingPrompt {
  owner: string | null;
  sessionId: string;
  logId: string;
  turn: number;
  promptedAt: number;
}

export interface WatchFailure {
  path: string;
  cause: string;
}

/** Each file that was `found` is either `done`, `waiting` or `failed`. */
export interface WatchStatus {
  state: "importing" | "starting" | "watching";
  found: number;
  done: number;
  waiting: number;
  failed: number;
  failures: WatchFailure[];
  folders: string[];
  problem: string | null;
  restarts: number;
}

export interface Workspace {
  cwd: string;
  count: number;
  updatedAt: number;
}

export interface WorkspaceList {
  items: Workspace[];
  nextCursor: string | null;
}

export interface Written {
  seq: number;
}

/** Each method's parameters and result. */
export interface Methods {
  /**
   * Move to the trash the sessions whose logs have had no event for `olderThanMs`, archived ones too.
   *
   * A call looks at up to `limit` sessions whose last prompt is that old, so repeat it until `nextCursor` is
   * null. `items` are those that were moved, or with `dryRun` would be. `spared` says why each of the others
   * stays.
   */
  "gateway.prune": [{
    olderThanMs: number;
    dryRun?: boolean;
    limit?: number;
    cursor?: string | null;
    cwd?: string | null;
    noCwd?: boolean;
    hideBlank?: boolean;
    topLevel?: boolean;
    subagents?: boolean;
    archived?: boolean | null;
    pinned?: boolean | null;
    tag?: string | null;
    tool?: string | null;
    model?: string | null;
    parentSessionId?: string | null;
    meta?: Fields | null;
    after?: number | null;
    before?: number | null;
  }, Pruned];
  /** Do what `session.redact` does for all of the caller's sessions, and remove unused uploads that hold the text. */
  "gateway.redact": [{ text: string }, Redacted];
  /**
   * Make the list, history and search indexes again from the logs. It is done when `pending` is 0.
   *
   * The shared token does this for every user's sessions, and a user's token for their own.
   */
  "gateway.reindex": [Record<string, never>, Status];
  /** Bytes on disk, and the largest sessions. A session's `bytes` leaves out attachments, which sessions share. */
  "gateway.stats": [{ limit?: number }, Stats];
  /**
   * The version, the model, and counts of sessions: all, those with an actor, and those whose indexes are behind.
   *
   * These are `sessions`, `live` and `pending`. `pendingRows` counts those whose row in the list may not be exact
   * yet. `unfinishedRedactions` has the session id of each redaction that began and has not ended, or null for
   * one of all. `watch` is the progress of `serve --watch`. It is null without that flag, and for a user's token.
   * `agents` has the names that the caller may give `session.prompt`. `transcriptImport` is the progress of
   * `transcript.import`. It is null for a caller who may not use that method. `scope` is the highest that the
   * caller's token has, or `operator` for the shared token.
   */
  "gateway.status": [Record<string, never>, Status];
  /**
   * Tokens and their cost in US dollars, in groups: the latest day first, or else the highest known cost.
   *
   * `total` covers all pages. `after`, `before` and `model` choose replies, and the other filters choose
   * sessions. A reply that forks share counts once, in the earliest of them. `timeZone` is an IANA name or an
   * offset like `+05:30`. `cost` is null if any of the replies has no known price, and `knownCost` is then that
   * of the others. `withModels` gives each group its `models`, with the share of each.
   */
  "gateway.usage": [{
    by?: "cwd" | "day" | "model" | "session" | "tool";
    timeZone?: string;
    after?: number | null;
    before?: number | null;
    model?: string | null;
    sessionId?: string | null;
    withModels?: boolean;
    limit?: number;
    cursor?: string | null;
    cwd?: string | null;
    noCwd?: boolean;
    topLevel?: boolean;
    subagents?: boolean;
    archived?: boolean | null;
    pinned?: boolean | null;
    tag?: string | null;
    tool?: string | null;
    parentSessionId?: string | null;
    meta?: Fields | null;
  }, UsageReport];
  /** Merge these keys into the annotations of a message or a draft, also during a turn. A null removes its key. */
  "history.annotate": [{
    sessionId: string;
    messageId: string;
    annotations: Fields;
    opId?: string | null;
    baseSeq?: number | null;
  }, Written];
  /** Add whole messages to an idle session, as finished turns. One starts at the first message and at each prompt. */
  "history.append": [{
    sessionId: string;
    messages: NewMessage[];
    opId?: string | null;
    baseSeq?: number | null;
  }, Appended];
  /** What edits, retries, removals and rewinds took out of the history, latest first. Each `seq` is an `asOfSeq`. */
  "history.branches": [{ sessionId: string; limit?: number; cursor?: string | null }, Branches];
  /**
   * The flat list to send a model, with one result for every tool call. `openai` is Chat Completions' format.
   *
   * `maxTokens` keeps the system messages and the newest whole turns that fit. It adds `tokens` and `omitted`.
   */
  "history.context": [{
    sessionId: string;
    format?: "native" | "openai";
    maxTokens?: number | null;
    attachments?: "inline" | "links";
  }, Context];
  /**
   * The newest page, the `oldest`, or the cursor's. `asOfSeq` shows the history as it was; a cursor keeps its
   * own.
   */
  "history.page": [{
    sessionId: string;
    limit?: number;
    cursor?: string | null;
    asOfSeq?: number | null;
    oldest?: boolean;
    marks?: boolean;
    attachments?: "inline" | "links";
  }, Page];
  /**
   * The start of each prompt in the history, latest first or `oldest` first. A cursor keeps its order and its
   * seq.
   */
  "history.prompts": [{
    sessionId: string;
    limit?: number;
    cursor?: string | null;
    asOfSeq?: number | null;
    oldest?: boolean;
  }, Prompts];
  /** Make these messages the whole history of an idle session. */
  "history.replace": [{
    sessionId: string;
    messages: NewMessage[];
    reason?: string;
    sourceSequences?: number[];
    opId?: string | null;
    baseSeq?: number | null;
  }, Written];
  /** Make the history of an idle session what it was at `asOfSeq`. What that takes out becomes a branch. */
  "history.restore": [{
    sessionId: string;
    asOfSeq: number;
    opId?: string | null;
    baseSeq?: number | null;
  }, Written];
  /** Take messages out of an idle session's history. An unknown id is ignored. */
  "history.retract": [{
    sessionId: string;
    messageIds: string[];
    reason?: string;
    opId?: string | null;
    baseSeq?: number | null;
  }, Written];
  /** Write one message of an idle session: in place if its id is in the history, else at the end. */
  "history.upsert": [{
    sessionId: string;
    message: NewMessage;
    reason?: string;
    opId?: string | null;
    baseSeq?: number | null;
  }, Written];
  /** Every version that a message has had, oldest first. */
  "history.versions": [{
    sessionId: string;
    messageId: string;
    cursor?: string | null;
    attachments?: "inline" | "links";
  }, Versions];
  /** The page centred on one message, with up to `before` older messages and `after` newer ones. */
  "history.window": [{
    sessionId: string;
    messageId: string;
    before?: number;
    after?: number;
    asOfSeq?: number | null;
    marks?: boolean;
    attachments?: "inline" | "links";
  }, Page];
  /**
   * Be sent `list.changed` and `list.removed`. Quick changes to one session may come as one. WebSocket only.
   *
   * With `stale`, also be sent `list.stale`.
   */
  "list.subscribe": [{ stale?: boolean }, Subscribed];
  /** End this connection's subscription to the list. */
  "list.unsubscribe": [Record<string, never>, Subscribed];
  /**
   * Each text as HTML that is safe to put in a page. One that is too long or too slow comes as escaped text.
   *
   * LaTeX between `$`, `$$`, `\(` or `\[` and its match becomes MathML, with the source in an `annotation`. Bare
   * URLs become links. A `<think>` or `<thinking>` block that begins a line becomes `<details class="think">`.
   */
  "markdown.render": [{ texts: string[] }, Rendered];
  /**
   * Remove for good all that one user has: sessions, trash, originals, attachments and their text in the index.
   *
   * Give `owner` or `ownerHash`. If the call fails or is cut off, the same call finishes the job. `erased` is
   * what there was still to remove, or null if there was nothing.
   */
  "owner.erase": [{ owner?: string | null; ownerHash?: string | null }, Erased];
  /**
   * Each user who has anything stored, in order of `ownerHash`. `bytes` is the sum of the four other sizes.
   *
   * `owner` is the `sub` of their tokens. It is null if they have no log whose header can be read.
   */
  "owner.list": [{ limit?: number; cursor?: string | null }, OwnerList];
  /**
   * Take a prompt that `prompt.list` gave. `claimed` is false if it is no longer waiting.
   *
   * Only one claim succeeds. Make up a `claimId` for each, and send the same one again if the answer is lost.
   */
  "prompt.claim": [{
    sessionId: string;
    logId: string;
    turn: number;
    claimId: string;
    owner?: string | null;
  }, Claimed];
  /**
   * The oldest prompts and retries that nobody has begun to answer, of every owner and of none.
   *
   * If there are none, it waits up to `waitMs` for one.
   */
  "prompt.list": [{ limit?: number; waitMs?: number }, PromptList];
  /**
   * This API as an OpenRPC document. What the gateway sends to subscribers is under `x-notifications`.
   *
   * Each method has the scope that it needs as `x-scope`, and `x-routes` gives that of each HTTP route.
   */
  "rpc.discover": [Record<string, never>, Fields];
  /**
   * Store events as one commit: all of them or none.
   *
   * `seq` is that of the last event stored. An event that needs an idle session gets `turn_open` during a turn,
   * and one whose turn is not open gets `turn_closed`.
   */
  "session.append": [{
    sessionId: string;
    events: NewEvent[];
    opId?: string | null;
    baseSeq?: number | null;
  }, Written];
  /** Answer one of the `approvals` that `session.open` gives. The first answer wins; a later one is a `conflict`. */
  "session.approve": [{
    sessionId: string;
    approvalId: string;
    optionId: string;
    opId?: string | null;
    baseSeq?: number | null;
  }, Written];
  /**
   * Repack an idle log into large frames now. Its events, and cursors into it, stay the same.
   *
   * With `upgrade`, a log of format version 1 is first stored again in the present format, which stores each
   * thing once. Its events stay the same, but its cursors and subscriptions end.
   */
  "session.compact": [{ sessionId: string; upgrade?: boolean }, Compacted];
  /** Make a session. The same id again returns it unchanged, or is a `conflict` if it comes with another `cwd`. */
  "session.create": [{
    sessionId?: string | null;
    cwd?: string | null;
    title?: string | null;
    meta?: Fields | null;
    createdAt?: number | null;
    parentSessionId?: string | null;
  }, OneSession];
  /**
   * Move a session to the trash. `purge` instead removes its text from the data folder, trash and caches
   * included.
   *
   * An open turn is stopped. A purge also works on a session in the trash.
   */
  "session.delete": [{ sessionId: string; purge?: boolean }, Deleted];
  /**
   * The log itself, a page at a time. `damage` says why, if it ends before the log does.
   *
   * It gives the events with `afterSeq < seq < beforeSeq` that have one of the `types`, oldest first or `newest`
   * first.
   */
  "session.events": [{
    sessionId: string;
    afterSeq?: number;
    limit?: number;
    beforeSeq?: number | null;
    types?: string[] | null;
    newest?: boolean;
    attachments?: "inline" | "links";
  }, EventPage];
  /**
   * Copy a session through `atSeq` and the rest of that turn; by default, all but an open turn.
   *
   * The copy is unpinned and unarchived. An `atSeq` in the open turn is `turn_open`. One past the log's end, or a
   * `newSessionId` that is in use, is a `conflict`.
   */
  "session.fork": [{ sessionId: string; atSeq?: number | null; newSessionId?: string | null }, OneSession];
  /**
   * The session ids that begin with `prefix`, in order: up to `limit` in use, and up to `limit` in the trash.
   *
   * Case matters. This completes an id that was typed in part, because every other method takes only whole ids.
   */
  "session.ids": [{ prefix: string; limit?: number }, Ids];
  /**
   * Make a session from whole messages, and record where they came from. An id with messages is a `conflict`.
   *
   * `once` names the source: if a session imported under that name has since been deleted, the answer is
   * `not_found`.
   */
  "session.import": [{
    source: Fields;
    messages: NewMessage[];
    goal?: Fields;
    modelRef?: string;
    modelIdentity?: string;
    once?: string | null;
    sessionId?: string | null;
    cwd?: string | null;
    title?: string | null;
    meta?: Fields | null;
    createdAt?: number | null;
    parentSessionId?: string | null;
  }, Imported];
  /**
   * A page of sessions, most recently prompted first. Filters apply before paging.
   *
   * `archived: true` gives archived sessions alone. `after` and `before` ask for `after <= updatedAt < before`.
   */
  "session.list": [{
    limit?: number;
    cursor?: string | null;
    cwd?: string | null;
    noCwd?: boolean;
    hideBlank?: boolean;
    topLevel?: boolean;
    subagents?: boolean;
    archived?: boolean;
    pinned?: boolean | null;
    tag?: string | null;
    tool?: string | null;
    model?: string | null;
    parentSessionId?: string | null;
    meta?: Fields | null;
    after?: number | null;
    before?: number | null;
  }, SessionList];
  /** All that is needed to show a session, as of one moment. Subscribe from its `seq` to follow it. */
  "session.open": [{
    sessionId: string;
    limit?: number;
    marks?: boolean;
    attachments?: "inline" | "links";
  }, Opened];
  /**
   * The unarchived subagents whose parent is missing, deleted or blank, in the order of the list.
   *
   * A call looks at up to 500 subagents, so follow `nextCursor` until it is null, even after an empty page.
   */
  "session.orphans": [{ limit?: number; cursor?: string | null }, SessionList];
  /** A session's exact summary, `seq`, turn and projections. Unlike `session.open` it writes nothing. */
  "session.peek": [{ sessionId: string }, Peeked];
  /**
   * Start a turn with a prompt, in one commit. The gateway's model or agent answers, or else an outside agent
   * may.
   *
   * `agent` chooses who answers this prompt and later ones, and null goes back to the default. With `replaces`,
   * the same commit withdraws that prompt and all after it.
   */
  "session.prompt": [{
    sessionId: string;
    content: Content;
    messageId?: string | null;
    replaces?: string | null;
    agent?: string | null;
    opId?: string | null;
    baseSeq?: number | null;
  }, Prompted];
  /**
   * Put `[redacted]` in place of a text in a session and its forks, and in their copies in the trash.
   *
   * Seqs and versions stay, and followers get `session.closed`. `items` has each log that was rewritten, and
   * `left` each place where the text may still be. The text must have at least 4 bytes, and at most 8,192
   * characters.
   */
  "session.redact": [{ sessionId: string; text: string }, Redacted];
  /**
   * Keep a damaged log aside, and make a new one of all that can be saved. A sound log is left alone.
   *
   * Bad stretches are filled from the index, or else from what still decodes. `lost` describes each one.
   */
  "session.repair": [{ sessionId: string }, Repaired];
  /**
   * Bring a session back from the trash: the one deleted at `deletedAt`, or else the last with this id.
   *
   * It is a `conflict` if the id is in use. A session that was idle for over an hour is resumed, as by
   * `session.open`, so that it counts as used when old sessions are pruned.
   */
  "session.restore": [{ sessionId: string; deletedAt?: number | null }, OneSession];
  /** Start a turn that answers the last prompt again. The old reply stays until there is a new one. */
  "session.retry": [{
    sessionId: string;
    agent?: string | null;
    opId?: string | null;
    baseSeq?: number | null;
  }, Prompted];
  /** Find messages and titles: by default, text that has every word and "quoted phrase", last written first. */
  "session.search": [{
    query: string;
    sessionId?: string | null;
    limit?: number;
    cursor?: string | null;
    match?: "fragments" | "prefix" | "substring" | "words";
    in?: ("context" | "prompt" | "reasoning" | "reply" | "summary" | "title" | "tool-call" | "tool-result")[] | null;
    order?: "newest" | "relevance";
    group?: boolean;
    after?: number | null;
    before?: number | null;
    cwd?: string | null;
    topLevel?: boolean;
    tag?: string | null;
    tool?: string | null;
    model?: string | null;
    parentSessionId?: string | null;
    meta?: Fields | null;
  }, Hits];
  /** Close the open turn as cancelled, keeping what was streamed. `discard` also retracts what the turn added. */
  "session.stop": [{ sessionId: string; turn?: number | null; discard?: boolean }, Stopped];
  /** Be sent `session.committed` with every event after `afterSeq`, once and in order. WebSocket only. */
  "session.subscribe": [{ sessionId: string; afterSeq: number; attachments?: "inline" | "links" }, Following];
  /** End this connection's subscription to a session. */
  "session.unsubscribe": [{ sessionId: string }, Subscribed];
  /**
   * Set the given fields and leave the rest. A null `title` goes back to the first prompt.
   *
   * A null `cwd` clears it. `meta` sets all of it, whereas `mergeMeta` sets only its own keys, and removes null
   * ones.
   */
  "session.update": [{
    sessionId: string;
    title?: string | null;
    cwd?: string | null;
    pinned?: boolean;
    archived?: boolean;
    tags?: string[];
    meta?: Fields;
    mergeMeta?: Fields;
  }, OneSession];
  /**
   * Read a whole log, checking every checksum and event, and that it was not cut short. It writes nothing.
   *
   * `badAttachments` has the first 1,000 of its attachments that are missing, or whose bytes have changed. They
   * are no `problem` of the log. Uploading the same bytes again heals one.
   */
  "session.verify": [{ sessionId: string }, Verified];
  /**
   * Start importing these tools' transcripts in the background. `gateway.status` follows it as
   * `transcriptImport`.
   *
   * It is for the same callers as `transcript.scan`. It is a `conflict` while an import runs, and under `serve
   * --watch`.
   */
  "transcript.import": [{ tools: string[] }, ImportStatus];
  /**
   * Count the transcripts in each tool's usual place on the gateway's machine. A tool that has none is left out.
   *
   * It is `forbidden` unless the caller came straight to a gateway on loopback.
   */
  "transcript.scan": [Record<string, never>, TranscriptScan];
  /**
   * Purge what is in the trash: all of it, or what has this id. A session that now has the id is not touched.
   *
   * `purged` is how many were removed.
   */
  "trash.empty": [{ sessionId?: string | null }, Emptied];
  /** What `session.events` gives, for a session in the trash. A cursor from before a redaction is a `conflict`. */
  "trash.events": [{
    sessionId: string;
    deletedAt: number;
    attachments?: "inline" | "links";
    limit?: number;
    cursor?: string | null;
  }, TrashedEvents];
  /**
   * Deleted sessions, most recently deleted first. They stay until they are restored or purged.
   *
   * `trashDays` is after how many days this gateway purges them by itself, or null if it never does.
   */
  "trash.list": [{ limit?: number; cursor?: string | null }, TrashList];
  /**
   * A page of the folders that sessions have as their `cwd`, most recently prompted first.
   *
   * `count` and `updatedAt` are of the sessions that `session.list` gives for that `cwd` and the same `archived`.
   */
  "workspace.list": [{ limit?: number; cursor?: string | null; archived?: boolean }, WorkspaceList];
}
export type Params<M extends keyof Methods> = Methods[M][0];
export type Result<M extends keyof Methods> = Methods[M][1];
export type Arguments<M extends keyof Methods> = {} extends Params<M> ? [params?: Params<M>] : [params: Params<M>];

// Without this line, a declaration file also exports the names that are not marked `export`.
export {};
