"""The shapes of what is sent and received: plain dictionaries, with the keys that they have on the wire."""

from typing import Any, Literal, NotRequired, TypedDict

Object = dict[str, Any]


class _Block(TypedDict):
    meta: NotRequired[Object]


class TextBlock(_Block):
    type: Literal["text", "reasoning"]
    text: str


class ImageBlock(_Block):
    type: Literal["image"]
    url: str


class DataBlock(_Block):
    type: Literal["data"]
    value: Any


class ToolCallBlock(_Block):
    type: Literal["tool-call"]
    id: str
    name: str
    arguments: str


class ToolResultBlock(_Block):
    type: Literal["tool-result"]
    callId: str
    content: "list[Block]"
    isError: NotRequired[bool]
    code: NotRequired[str]


Block = TextBlock | ImageBlock | DataBlock | ToolCallBlock | ToolResultBlock
Content = str | list[Block]


class _Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    source: NotRequired[Object]
    time: NotRequired[int]
    interrupted: NotRequired[bool]
    meta: NotRequired[Object]


class Message(_Message):
    id: str
    content: list[Block]


class NewMessage(_Message):
    id: NotRequired[str]
    content: Content


AnyMessage = NewMessage | Message


class NewEvent(TypedDict):
    type: str
    turn: NotRequired[int]
    data: Object


class Event(NewEvent):
    seq: int
    time: int
    ignorable: NotRequired[bool]
    op: NotRequired[Object]


class Summary(TypedDict):
    sessionId: str
    createdAt: int
    updatedAt: int
    title: str | None
    cwd: str | None
    parentSessionId: str | None
    pinned: bool
    archived: bool
    tags: list[str]
    meta: Object
    blank: bool
    running: bool
    damaged: bool


class Written(TypedDict):
    seq: int


class Item(Written):
    message: Message
    version: int


class Damage(TypedDict):
    cause: str


class Page(Written):
    status: Literal["ready", "preparing", "damaged"]
    items: list[Item]
    olderCursor: str | None
    newerCursor: str | None
    progress: NotRequired[float]
    damage: NotRequired[Damage]


class EventPage(TypedDict):
    events: list[Event]
    hasMore: bool
    damage: NotRequired[Damage]


class _Paged(TypedDict):
    nextCursor: str | None


class SessionList(_Paged):
    items: list[Summary]
    pending: int


class Versions(_Paged):
    items: list[Item]


class Hit(TypedDict):
    sessionId: str
    messageId: str
    title: str | None
    snippet: str
    matches: list[list[int]]


class Hits(_Paged):
    items: list[Hit]
    pending: int


class OneSession(TypedDict):
    session: Summary


class TrashItem(OneSession):
    deletedAt: int
    bytes: int


class TrashList(_Paged):
    items: list[TrashItem]


class Imported(OneSession):
    seq: int


class Peeked(Imported):
    turn: int
    projections: Object


class Draft(TypedDict):
    messageId: str
    kind: Literal["text", "reasoning"]
    text: str


class Opened(Peeked):
    history: Page
    drafts: list[Draft]


class Appended(Written):
    messageIds: list[str]


class Prompted(Written):
    turn: int
    messageId: str


class Stopped(Written):
    stopped: bool


class Context(Written):
    messages: list[Any]  # Each a `Message`, or in the format asked for.


class Deleted(TypedDict):
    purged: bool


class Emptied(TypedDict):
    purged: int


class Rendered(TypedDict):
    html: list[str]


class Status(TypedDict):
    version: str
    sessions: int
    live: int
    pending: int
    pendingRows: int
    model: str | None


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


class Problem(Damage):
    kind: str


class Verified(TypedDict):
    events: int
    bytes: int
    tornBytes: int
    problem: Problem | None


class Loss(Damage):
    offset: int
    bytes: int
    afterSeq: int
    events: int | None


class Repaired(OneSession):
    repaired: bool
    keptEvents: int
    lost: list[Loss]
    original: str | None


class Compacted(TypedDict):
    bytesBefore: int
    bytesAfter: int
    skipped: str | None


class ListReset(TypedDict):
    type: Literal["reset"]


class ListChanged(OneSession):
    type: Literal["changed"]


class ListRemoved(TypedDict):
    type: Literal["removed"]
    sessionId: str


ListChange = ListReset | ListChanged | ListRemoved
