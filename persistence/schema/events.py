"""The one event schema, used by the writer, recovery, history and search."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from persistence.errors import Damaged, InvalidParams, Unsupported
from persistence.schema.additions import has_additions
from persistence.schema.messages import Message, NewMessage
from persistence.schema.shapes import Id, Natural, Object, Positive, Shape, Time, Title, parse

TurnStatus = Literal["completed", "cancelled", "failed", "interrupted"]
ChunkKind = Literal["text", "reasoning"]
MessageIds = Annotated[list[Id], Meta(min_length=1)]


class Payload(Shape):
    """The `data` of a built-in event type."""

    TYPE: ClassVar[str]
    TURN: ClassVar[Literal["needed", "optional", "none"]] = "needed"
    IGNORABLE: ClassVar[bool] = False  # It leaves the history as it is, so a release that lacks it may pass over it.
    GATEWAY_ONLY: ClassVar[bool] = False


class TurnStart(Payload):
    TYPE = "turn/start"
    runner: str | UnsetType = UNSET
    timeout_ms: Positive | UnsetType = UNSET


class TurnEnd(Payload):
    TYPE = "turn/end"
    status: TurnStatus
    error: str | UnsetType = UNSET
    usage: Object | UnsetType = UNSET


class TurnHeartbeat(Payload):
    TYPE = "turn/heartbeat"


class TurnRetry(Payload):
    """Follows the start of a turn that answers a prompt again. The ids are those of the old reply."""

    TYPE = "turn/retry"
    IGNORABLE = GATEWAY_ONLY = True
    prompt_id: Id
    message_ids: list[Id]


class ModelRetry(Payload):
    """A request to the model failed before any output, and will be made again. `attempt` counts from 1."""

    TYPE = "model/retry"
    IGNORABLE = True
    attempt: Positive
    delay_ms: Natural
    error: str


class Chunk(Payload):
    TYPE = "assistant/chunk"
    message_id: Id
    kind: ChunkKind
    text: str


class ToolStart(Payload):
    TYPE = "tool/start"
    call_id: Id


class ApprovalOption(Shape):
    id: Id
    name: str
    kind: Literal["allow_once", "allow_always", "reject_once", "reject_always"] | UnsetType = UNSET


class ApprovalRequest(Payload):
    """An agent asks a person's permission. The turn does not time out until there is an answer."""

    TYPE, IGNORABLE = "approval/request", True
    id: Id
    title: Title
    options: Annotated[list[ApprovalOption], Meta(min_length=1)]
    call_id: Id | UnsetType = UNSET

    def __post_init__(self) -> None:
        _refuse_repeats([option.id for option in self.options], "options")


class ApprovalAnswer(Payload):
    """The option that was chosen. With none, the agent has withdrawn its request."""

    TYPE, IGNORABLE = "approval/answer", True
    approval_id: Id
    option_id: Id | UnsetType = UNSET


class AgentChoice(Payload):
    """The agent that answers from now on, or null for the gateway's default."""

    TYPE, TURN = "agent/choice", "none"
    IGNORABLE = GATEWAY_ONLY = True
    agent: Id | None


class AgentSession(Payload):
    """The agent's own session, in which it is answering this turn."""

    TYPE = "agent/session"
    IGNORABLE = GATEWAY_ONLY = True
    agent: Id
    id: str
    cwd: str
    log_id: str


class TurnMessage(Payload):
    """A new message in a turn."""

    ROLES: ClassVar[tuple[str, ...]]
    message: Message

    def __post_init__(self) -> None:
        if self.message.role not in self.ROLES:
            raise ValueError(f"`message.role` must be {' or '.join(self.ROLES)} in a {self.TYPE}")


class UserMessage(TurnMessage):
    TYPE, ROLES = "user/message", ("user", "system")


class AssistantMessage(TurnMessage):
    TYPE, ROLES = "assistant/message", ("assistant",)
    usage: Object | UnsetType = UNSET


class ToolMessage(TurnMessage):
    TYPE, ROLES = "tool/result", ("tool",)


class Edit(Payload):
    """A change to what was said: inside the open turn, or with no turn in an idle session."""

    TURN = "optional"


class Upsert(Edit):
    TYPE = "message/upsert"
    message: Message
    reason: str | UnsetType = UNSET


class Retract(Edit):
    TYPE = "message/retract"
    message_ids: MessageIds
    reason: str | UnsetType = UNSET

    def __post_init__(self) -> None:
        _refuse_repeats(self.message_ids, "messageIds")


class Replacement(Edit):
    messages: list[Message]

    def __post_init__(self) -> None:
        _refuse_repeats([message.id for message in self.messages], "messages")


class _ReasonedReplacement(Replacement):
    reason: str | UnsetType = UNSET
    source_sequences: list[Natural] | UnsetType = UNSET


class HistoryReplace(_ReasonedReplacement):
    TYPE = "history/replace"


class ContextReplace(_ReasonedReplacement):
    TYPE = "context/replace"


class LegacyImport(Replacement):
    TYPE = "legacy/import"
    source: Object
    goal: Object | UnsetType = UNSET
    model_ref: str | UnsetType = UNSET
    model_identity: str | UnsetType = UNSET


class Annotate(Payload):
    """All of the annotations that a message has from now on. It has no turn, so that it keeps none from timing out."""

    TYPE, TURN = "message/annotate", "none"
    IGNORABLE = GATEWAY_ONLY = True
    message_id: Id
    annotations: Object
    export_seq: Natural | UnsetType = UNSET  # It is set if they came from a JSON export, and is that export's `seq`.


class SessionUpdate(Payload):
    TYPE, TURN = "session/update", "none"
    title: Title | UnsetType | None = UNSET
    cwd: str | UnsetType | None = UNSET
    pinned: bool | UnsetType = UNSET
    archived: bool | UnsetType = UNSET
    tags: list[str] | UnsetType = UNSET
    meta: Object | UnsetType = UNSET


class EndSeed(Payload):
    """Marks where the log stood when a session that had no actor was opened."""

    TYPE, TURN = "session/end-seed", "none"
    GATEWAY_ONLY = True


# These unions have names because building one in each isinstance() call slows every append.
WholeHistory = HistoryReplace | LegacyImport
OneMessage = TurnMessage | Upsert

PAYLOADS: dict[str, type[Payload]] = {
    payload.TYPE: payload
    for payload in (
        *(TurnStart, TurnEnd, TurnHeartbeat, UserMessage, Chunk, AssistantMessage, ToolStart, ToolMessage),
        *(Upsert, Retract, HistoryReplace, LegacyImport, ContextReplace, SessionUpdate, EndSeed, TurnRetry),
        *(ModelRetry, Annotate),
        *(ApprovalRequest, ApprovalAnswer, AgentChoice, AgentSession),
    )
}
HISTORY_EVENTS = {name for name, payload in PAYLOADS.items() if issubclass(payload, TurnMessage | Edit)}
MESSAGE_EVENT_BY_ROLE: dict[str, type[TurnMessage]] = {
    role: event for event in (UserMessage, AssistantMessage, ToolMessage) for role in event.ROLES
}

# Looking a type up here is several times as fast as an isinstance() that has to find a base class, or finds nothing.
TURN_MESSAGES = frozenset(MESSAGE_EVENT_BY_ROLE.values())


class Event(Shape, kw_only=True):
    """One line of a log. `data` is the Payload of a built-in type, and a dict for any other."""

    type: str
    seq: Natural
    time: Time
    turn: Positive | UnsetType = UNSET
    data: Any
    ignorable: bool | UnsetType = UNSET
    op: Object | UnsetType = UNSET


class NewEvent(Shape):
    """An event as a caller sends it, before it has a place in a log."""

    type: str
    data: Any
    turn: Positive | UnsetType = UNSET


class _Line(Event, kw_only=True):
    data: msgspec.Raw


class _MessageLine(Shape, tag_field="type"):
    """Most lines are a new message with no optional field. These shapes read such a line in one pass, not two."""

    seq: Natural
    time: Time
    turn: Positive


class _UserLine(_MessageLine, tag=UserMessage.TYPE):
    data: UserMessage


class _AssistantLine(_MessageLine, tag=AssistantMessage.TYPE):
    data: AssistantMessage


class _ToolLine(_MessageLine, tag=ToolMessage.TYPE):
    data: ToolMessage


encode = msgspec.json.Encoder().encode
encode_lines = msgspec.json.Encoder().encode_lines
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)
_decode_line = msgspec.json.Decoder(_Line).decode
_decode_message_line = msgspec.json.Decoder(_UserLine | _AssistantLine | _ToolLine).decode
_decode_object = msgspec.json.Decoder(Object).decode
_DECODERS = {name: msgspec.json.Decoder(payload).decode for name, payload in PAYLOADS.items()}


def decode_event(text: bytes) -> Event:
    """Read a stored line. Only its shape is checked, so that no state rule can make a log unreadable."""
    try:
        said = _decode_message_line(text)
    except _DECODE_ERRORS:
        return _decode_any_event(text)
    return Event(type=said.data.TYPE, seq=said.seq, time=said.time, turn=said.turn, data=said.data)


def _decode_any_event(text: bytes) -> Event:
    line = None
    try:
        line = _decode_line(text)
        if decode := _DECODERS.get(line.type):
            data: Any = decode(line.data)
            if fault := _turn_fault(data, line.turn):
                raise ValueError(fault)
        elif line.ignorable:
            data = _decode_object(line.data)
        else:
            raise Unsupported(f"event {line.seq} has the type {line.type!r}, which needs a newer release")
    except _DECODE_ERRORS as error:
        which = f"event {line.seq} ({line.type})" if line else "an event"
        with suppress(*_DECODE_ERRORS):
            if _may_be_newer(_decode_object(text)):
                raise Unsupported(f"{which} needs a newer release: {error}") from None
        raise Damaged(f"{which} breaks the schema: {error}") from None
    return Event(
        type=line.type, seq=line.seq, time=line.time, turn=line.turn, data=data, ignorable=line.ignorable, op=line.op
    )


def accept_event(sent: NewEvent, index: int) -> NewEvent:
    """Check the event at this index of a request against the shapes that `decode_event` reads, and type its data."""
    payload = PAYLOADS.get(sent.type)
    if payload is None:
        if not sent.type.startswith("x-"):
            raise _refusal(f"unknown event type {sent.type!r}; your own must start with `x-`", index, "type")
        parse(sent.data, Object, "events", index, "data")
        return sent
    if payload.GATEWAY_ONLY:
        raise _refusal(f"only the gateway writes {sent.type}", index, "type")
    try:
        data = msgspec.convert(sent.data, payload)
    except msgspec.ValidationError:  # It is wrong, or one of its messages has yet to be given an id or blocks.
        path = "events", index, "data"
        data = parse(_complete_messages(sent.data, *path), payload, *path)
    if fault := _turn_fault(data, sent.turn):
        raise _refusal(fault, index, "turn")
    return NewEvent(sent.type, data, sent.turn)


def messages_written(data: object) -> Sequence[Message]:
    """The messages that an event's data puts into the history."""
    if isinstance(data, OneMessage):
        return (data.message,)
    return data.messages if isinstance(data, WholeHistory) else ()


def _refusal(cause: str, index: int, field: str) -> InvalidParams:
    return InvalidParams(f"{cause} - at `$.events[{index}].{field}`")


def _may_be_newer(event: Object) -> bool:
    """Whether a later release could have written this event, which this one cannot read."""
    if not (isinstance(event.get("type"), str) and isinstance(event.get("seq"), int)):
        return False
    if payload := PAYLOADS.get(event["type"]):
        newer = has_additions(event.get("data"), payload) or (payload.TURN == "none" and "turn" in event)
    else:
        newer = not event["type"].startswith("x-")
    return newer or has_additions(event, Event)


def _complete_messages(data: Any, *path: str | int) -> Any:
    if isinstance(data, dict):
        if "message" in data:
            return {**data, "message": parse(data["message"], NewMessage, *path, "message").complete()}
        if "messages" in data:
            sent = parse(data["messages"], list[NewMessage], *path, "messages")
            return {**data, "messages": [message.complete() for message in sent]}
    return data


def _turn_fault(data: Payload, turn: int | UnsetType) -> str | None:
    if turn is UNSET:
        return f"{data.TYPE} needs a `turn`" if data.TURN == "needed" else None
    return f"{data.TYPE} takes no `turn`" if data.TURN == "none" else None


def _refuse_repeats(ids: list[str], field: str) -> None:
    seen: set[str] = set()
    for index, id in enumerate(ids):
        if id in seen:
            raise ValueError(f"`{field}[{index}]` repeats the id {id!r}")
        seen.add(id)
