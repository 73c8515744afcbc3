# Generated from the methods in gateway/rpc by `make generate`. Do not edit.
"""The shapes of what is sent and received: plain dictionaries, with the keys that they have on the wire."""

from typing import Any, Literal, NotRequired, TypedDict

Object = dict[str, Any]


class TextBlock(TypedDict):
    type: Literal["text", "reasoning"]
    text: str
    meta: NotRequired[Object]


class ToolCallBlock(TypedDict):
    type: Literal["tool-call"]
    id: str
    name: str
    arguments: str
    meta: NotRequired[Object]


class ToolResultBlock(TypedDict):
    type: Literal["tool-result"]
    callId: str
    content: "list[Block]"
    isError: NotRequired[bool]
    code: NotRequired[str]
    meta: NotRequired[Object]


class ImageBlock(TypedDict):
    type: Literal["image"]
    url: str
    meta: NotRequired[Object]


class FileBlock(TypedDict):
    type: Literal["file"]
    url: str
    mediaType: str
    name: NotRequired[str]
    meta: NotRequired[Object]


class DataBlock(TypedDict):
    type: Literal["data"]
    value: Any
    meta: NotRequired[Object]


Block = TextBlock | ToolCallBlock | ToolResultBlock | ImageBlock | FileBlock | DataBlock
Content = str | list[Block]


class NewMessage(TypedDict):
    """A message as it may be sent: a missing id is generated, and a string becomes one text block."""

    role: Literal["assistant", "system", "tool", "user"]
    content: Content
    id: NotRequired[str]
    source: NotRequired[Object]
    time: NotRequired[int]
    interrupted: NotRequired[bool]
    meta: NotRequired[Object]


class Message(TypedDict):
    """A message as it is stored and returned."""

    id: str
    role: Literal["assistant", "system", "tool", "user"]
    content: list[Block]
    source: NotRequired[Object]
    time: NotRequired[int]
    interrupted: NotRequired[bool]
    meta: NotRequired[Object]


AnyMessage = NewMessage | Message


class ListReset(TypedDict):
    type: Literal["reset"]


class Summary(TypedDict):
    sessionId: str
    createdAt: int
    updatedAt: int
    blank: bool
    running: bool
    title: str | None
    cwd: str | None
    parentSessionId: str | None
    pinned: bool
    archived: bool
    tags: list[str]
    meta: Object
    damaged: bool
    tool: str | None
    model: str | None
    messageCount: int | None
    relation: Literal["fork", "subagent"] | None


class ListChanged(TypedDict):
    type: Literal["changed"]
    session: Summary


class ListRemoved(TypedDict):
    type: Literal["removed"]
    sessionId: str


class ListStale(TypedDict):
    type: Literal["stale"]
    lists: list[Literal["search", "trash"]]


ListChange = ListReset | ListChanged | ListRemoved | ListStale


class Appended(TypedDict):
    messageIds: list[str]
    seq: int


class ApprovalOption(TypedDict):
    id: str
    name: str
    kind: NotRequired[Literal["allow_always", "allow_once", "reject_always", "reject_once"]]


class Approval(TypedDict):
    id: str
    callId: str | None
    title: str
    options: list[ApprovalOption]


class BadAttachment(TypedDict):
    url: str
    kind: Literal["damaged", "missing"]


class Branch(TypedDict):
    seq: int
    time: int
    reason: str | None
    afterMessageId: str | None
    firstMessageId: str
    role: Literal["assistant", "system", "tool", "user"]
    preview: str
    count: int
    restored: bool


class Branches(TypedDict):
    items: list[Branch]
    nextCursor: str | None


class Claimed(TypedDict):
    claimed: bool


class Compacted(TypedDict):
    bytesBefore: int
    bytesAfter: int
    skipped: str | None
    alreadyCompact: bool


class CompactionMark(TypedDict):
    type: Literal["compaction"]
    seq: int
    time: int
    reason: NotRequired[str]
    summary: NotRequired[str]


class Omitted(TypedDict):
    lastMessageId: str
    count: int | None
    systemMessages: bool


class Context(TypedDict):
    seq: int
    messages: list[Any]
    tokens: NotRequired[int]
    omitted: NotRequired[Omitted | None]


class Damage(TypedDict):
    cause: str
    kind: Literal["damaged", "unsupported"]


class Deleted(TypedDict):
    purged: bool


class Draft(TypedDict):
    messageId: str
    kind: Literal["reasoning", "text"]
    text: str


class Emptied(TypedDict):
    purged: int


class Holdings(TypedDict):
    """What one owner has stored."""

    owner: str | None
    ownerHash: str
    sessions: int
    trashed: int
    attachments: int
    logBytes: int
    trashBytes: int
    asideBytes: int
    attachmentBytes: int
    bytes: int


class Erased(TypedDict):
    erased: Holdings | None


class Event(TypedDict):
    """An event as it is stored and returned."""

    type: str
    seq: int
    time: int
    turn: NotRequired[int]
    data: Object
    ignorable: NotRequired[bool]
    op: NotRequired[Object]


class EventPage(TypedDict):
    events: list[Event]
    hasMore: bool
    damage: NotRequired[Damage]


class FileProblem(TypedDict):
    path: str
    cause: str


class Following(TypedDict):
    subscribed: bool
    logId: str


class Gap(TypedDict):
    """About `messages` were lost here, or an unknown number if null. The next `unchecked` may hold wrong text.

    If it is `repairable`, the log was cut short here, and `session.repair` can bring the messages back.
    """

    messages: int | None
    unchecked: int
    repairable: NotRequired[bool]


Hit = TypedDict(
    "Hit",
    {
        "sessionId": str,
        "messageId": str,
        "title": str | None,
        "snippet": str,
        "matches": list[list[int]],
        "in": Literal["context", "prompt", "reasoning", "reply", "summary", "title", "tool-call", "tool-result"],
        "time": int,
        "tool": str | None,
        "cwd": str | None,
        "archived": bool,
        "count": NotRequired[int],
    },
)


class Hits(TypedDict):
    items: list[Hit]
    nextCursor: str | None
    pending: int


class Ids(TypedDict):
    present: list[str]
    trashed: list[str]


class ImportStatus(TypedDict):
    """The last import since the gateway started. It has `failed` if it ended early, and then `problem` says why."""

    state: Literal["done", "failed", "idle", "running"]
    startedAt: int | None
    fraction: float
    imported: int
    unchanged: int
    skipped: int
    failed: int
    badLines: int
    failures: list[FileProblem]
    omissions: list[FileProblem]
    problem: str | None


class Imported(TypedDict):
    session: Summary
    seq: int
    logId: str


class TurnEndMark(TypedDict):
    type: Literal["turn-end"]
    seq: int
    time: int
    status: Literal["cancelled", "failed", "interrupted"]
    error: NotRequired[str]
    retry: NotRequired[bool]


class Item(TypedDict):
    message: Message
    version: int
    seq: int
    gapBefore: NotRequired[Gap]
    marks: NotRequired[list[TurnEndMark | CompactionMark]]
    annotations: NotRequired[Object]


class LeftAlone(TypedDict):
    """A place where the text is, or may be, and from which it was not removed. `sessionId` is null for an upload."""

    sessionId: str | None
    deletedAt: int | None
    kind: Literal["binary_attachment", "busy", "damaged", "session_id", "shared_attachment", "unsupported"]
    cause: str


class Loss(TypedDict):
    """A stretch of the original file that could not be read as it was."""

    offset: int
    bytes: int
    afterSeq: int
    events: int | None
    cause: str
    messages: int | None
    recovered: int
    unchecked: list[str]


class ModelUsage(TypedDict):
    replies: int
    inputTokens: int
    outputTokens: int
    cacheReadTokens: int
    cacheWriteTokens: int
    reasoningTokens: int
    cost: float | None
    knownCost: float
    unpricedReplies: int
    model: str | None


class NewEvent(TypedDict):
    """An event as it is sent."""

    type: str
    data: Object
    turn: NotRequired[int]


class OneSession(TypedDict):
    session: Summary


class Page(TypedDict):
    status: Literal["damaged", "preparing", "ready"]
    seq: int
    items: list[Item]
    olderCursor: str | None
    newerCursor: str | None
    progress: NotRequired[float]
    damage: NotRequired[Damage]
    gapAtEnd: NotRequired[Gap]


class Opened(TypedDict):
    session: Summary
    seq: int
    turn: int
    projections: Object
    logId: str
    agent: str | None
    approvals: list[Approval]
    drafts: list[Draft]
    history: Page


class OwnerList(TypedDict):
    items: list[Holdings]
    nextCursor: str | None


class Peeked(TypedDict):
    session: Summary
    seq: int
    turn: int
    projections: Object
    logId: str
    agent: str | None
    approvals: list[Approval]


class Problem(TypedDict):
    kind: str
    cause: str


class Prompt(TypedDict):
    messageId: str
    preview: str
    time: int | None


class WaitingPrompt(TypedDict):
    owner: str | None
    sessionId: str
    logId: str
    turn: int
    promptedAt: int


class PromptList(TypedDict):
    items: list[WaitingPrompt]


class Prompted(TypedDict):
    messageId: str
    seq: int
    turn: int


class Prompts(TypedDict):
    items: list[Prompt]
    nextCursor: str | None


class PrunedSession(TypedDict):
    sessionId: str
    title: str | None
    writtenAt: int
    bytes: int


class SparedSession(TypedDict):
    sessionId: str
    reason: Literal["failed", "pinned", "running", "unreadable", "written"]


class Pruned(TypedDict):
    items: list[PrunedSession]
    spared: list[SparedSession]
    nextCursor: str | None


class RedactedLog(TypedDict):
    """A session that was rewritten, or with `deletedAt`, one in the trash."""

    sessionId: str
    deletedAt: int | None
    replacements: int
    stoppedReply: bool


class Redacted(TypedDict):
    replacements: int
    items: list[RedactedLog]
    removedOriginals: list[str]
    removedUploads: int
    left: list[LeftAlone]


class Rendered(TypedDict):
    html: list[str]


class Repaired(TypedDict):
    session: Summary
    repaired: bool
    keptEvents: int
    lost: list[Loss]
    original: str | None
    lostMessages: int | None


class SessionList(TypedDict):
    items: list[Summary]
    nextCursor: str | None
    pending: int


class SessionSize(TypedDict):
    sessionId: str
    title: str | None
    bytes: int


class Stats(TypedDict):
    sessions: int
    logBytes: int
    cacheBytes: int
    trashBytes: int
    asideBytes: int
    largest: list[SessionSize]
    attachments: int
    attachmentBytes: int


class WatchFailure(TypedDict):
    path: str
    cause: str


class WatchStatus(TypedDict):
    """Each file that was `found` is either `done`, `waiting` or `failed`."""

    state: Literal["importing", "starting", "watching"]
    found: int
    done: int
    waiting: int
    failed: int
    failures: list[WatchFailure]
    folders: list[str]
    problem: str | None
    restarts: int


class Status(TypedDict):
    version: str
    sessions: int
    live: int
    pending: int
    pendingRows: int
    model: str | None
    unfinishedRedactions: list[str | None]
    watch: WatchStatus | None
    agents: list[str]
    transcriptImport: ImportStatus | None
    scope: str


class Stopped(TypedDict):
    seq: int
    stopped: bool


class Subscribed(TypedDict):
    subscribed: bool


class ToolTranscripts(TypedDict):
    """Of one tool's `transcripts`, the `pending` ones have not been imported as they are now."""

    tool: str
    transcripts: int
    pending: int


class TranscriptScan(TypedDict):
    items: list[ToolTranscripts]


class TrashItem(TypedDict):
    session: Summary
    deletedAt: int
    bytes: int


class TrashList(TypedDict):
    items: list[TrashItem]
    nextCursor: str | None
    trashDays: int | None


class TrashedEvents(TypedDict):
    events: list[Event]
    hasMore: bool
    nextCursor: str | None
    damage: NotRequired[Damage]


class UsageGroup(TypedDict):
    replies: int
    inputTokens: int
    outputTokens: int
    cacheReadTokens: int
    cacheWriteTokens: int
    reasoningTokens: int
    cost: float | None
    knownCost: float
    unpricedReplies: int
    key: str | None
    title: NotRequired[str | None]
    models: NotRequired[list[ModelUsage]]


class UsageTotal(TypedDict):
    replies: int
    inputTokens: int
    outputTokens: int
    cacheReadTokens: int
    cacheWriteTokens: int
    reasoningTokens: int
    cost: float | None
    knownCost: float
    unpricedReplies: int


class UsageReport(TypedDict):
    items: list[UsageGroup]
    nextCursor: str | None
    total: UsageTotal
    unpricedModels: list[str | None]
    pending: int


class Verified(TypedDict):
    events: int
    bytes: int
    tornBytes: int
    problem: Problem | None
    badAttachments: list[BadAttachment]


class Versions(TypedDict):
    items: list[Item]
    nextCursor: str | None


class Workspace(TypedDict):
    cwd: str
    count: int
    updatedAt: int


class WorkspaceList(TypedDict):
    items: list[Workspace]
    nextCursor: str | None


class Written(TypedDict):
    seq: int
