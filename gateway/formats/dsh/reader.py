"""Reads a DeepSeek Harness log into steps. The harness calls the versions of its format generations.

The harness migrates a log by renumbering its events, so no id made here depends on a seq that a migration changes.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from gateway.formats.dsh.messages import Draft, convert_message, meta_of_reply
from gateway.formats.dsh.subagents import Delegations
from gateway.formats.errors import CannotResume, SourceError
from gateway.formats.json_lines import Json, Place, mapping
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Header, Message, Step, Title, Transcript, TurnEnd, Unfinished

_GENERATIONS = range(5)
_ROLES = {
    "user/message": "user",
    "steering/message": "user",
    "assistant/message": "assistant",
    "tool/result": "tool",
    "system/message": "system",
    "developer/message": "system",
}
_BOOKMARKED = ("turn/start", "step/start", "user/message", "assistant/message")
# Before generation 3 the system prompt is a request setting. A migration turns it into messages with this prefix.
_MIGRATED_PROMPT = "v2-to-v3-system-"
_STATUSES = {
    "aborted": "cancelled",
    "disposed": "cancelled",
    "error": "failed",
    "blocked": "failed",
    "interrupted": "interrupted",
    "forked": "interrupted",
}
# The harness's own bookkeeping: settings, audit records, and copies of what the messages hold.
_BOOKKEEPING = re.compile(
    r"""agent/inbox/spliced | agent-preset/selected | approval/(asked|decided|policy) | command/(run|done)
      | compact(ion)?/(start|summary|prune|end) | deliverables/presented | feedback/(record|message-(put|delete))
      | goal/change | hook/(invoked|result) | image/offload | job/(registered|settled) | model/selection
      | permission/preset | plan/mode | request/(context|header) | sandbox/mode | schedule/change
      | session/(end-seed|title-llm-request) | session-log-deepseek/delivery-accepted | step/start
      | subagent/(descriptor|model-selection-policy) | subagent-name/bound
      | team/(member|task|message/(queued|delivered)) | todo/write | tool/(call|(code|ptc)-dispatch(-start)?)
      | tool-workflow/(agent|run)-(start|end) | web/deepseek-search-llm-request | working-directory/change
      | workspace/changes""",
    re.VERBOSE,
)


class _Header(msgspec.Struct, rename="camel"):
    id: str
    version: int
    created_at: int
    cwd: str | None = None
    parent_session: str | None = None
    origin: Any = None
    delegation_depth: Any = None

    @property
    def relation(self) -> Literal["fork", "subagent"] | None:
        if not self.parent_session:
            return None
        return "subagent" if self.origin == "subagent" or self.delegation_depth else "fork"


class _Range(msgspec.Struct):
    op: Literal["replace"]
    start: int
    end: int


class _SeqRange(msgspec.Struct, rename="camel"):
    """A `_Range` as it is spelled from generation 3 on."""

    op: Literal["replace"]
    start_seq: int
    end_seq: int


class _Row(msgspec.Struct, rename="camel"):
    type: str
    data: Any = None
    seq: int | None = None
    time: int | None = None
    time0: int | None = None  # A row that packs several chunks has this instead of `time`.
    surface_op: Any = "append"  # A line of an unknown kind may hold anything here.


def recognises(file: SourceFile) -> bool:
    first = file.first
    # The logs of pi begin much alike, but with a `timestamp`. The gateway's own have a `logId`.
    return first.get("type") == "session" and first.keys() >= {"version", "id", "createdAt"} and "logId" not in first


def read(file: SourceFile) -> list[Transcript]:
    line, first = next(file.lines())
    if first["version"] not in _GENERATIONS:
        cause = f"a DeepSeek Harness log of generation {first['version']!r}; 0 to {_GENERATIONS[-1]} can be imported"
        raise SourceError(cause, line)
    try:
        head = msgspec.convert(first, _Header)
    except msgspec.ValidationError as error:
        raise SourceError(f"bad header: {error}", line) from None
    header = Header(
        "dsh", head.version, head.id, head.created_at, head.cwd, head.parent_session, relation=head.relation
    )
    return [Transcript(header, lambda bookmark: _Reader(file, head.id, bookmark or {}).steps())]


class _Reader:
    def __init__(self, file: SourceFile, session_id: str, bookmark: Json) -> None:
        self._file = file
        self._session_id = session_id
        self._start: Place | None = bookmark.get("place")
        self._line = 0
        self._in_turn: bool = bookmark.get("inTurn", False)
        self._delegations = Delegations(file.path, session_id)
        self._draft: Draft | None = None
        self._ids: set[str] = set()
        # The model's context, in order. A compaction names its ends by seq, and they need not be in seq order.
        self._context_seqs: list[int | None] = []
        self._context_ids: list[str | None] = []  # A message that was left out has None.

    def steps(self) -> Iterator[Step]:
        lines = self._file.lines(self._start)
        if not self._start:
            next(lines, None)
        for self._line, value in lines:
            seq = value.get("seq")
            if self._line - 1 in self._file.bad_lines and isinstance(seq, int):
                self._add_to_context(seq - 1, None)  # A compaction may begin or end at the line that was lost.
            if value.get("type") in _BOOKMARKED and not (self._draft or self._delegations.held):
                yield Bookmark(self._line, {"place": lines.place, "inTurn": self._in_turn})
            try:
                yield from self._row(msgspec.convert(value, _Row))
            except (msgspec.ValidationError, RecursionError) as error:
                self._file.skip(self._line, f"bad {value.get('type', 'event')}: {error}")
        if self._in_turn or self._delegations.held:
            yield Unfinished(self._line)
            yield from self._end_turn("interrupted")

    def _row(self, row: _Row) -> Iterator[Step]:
        match row.type:
            case kind if kind in _ROLES:
                yield from self._message(row, msgspec.convert(row.data, Json))
            case "assistant/chunk":
                data = msgspec.convert(row.data, Json)
                self._attempt(data, row.time).add_chunk(data.get("chunk"))
            case "text-chunks" | "reasoning-chunks" | "tool-call-chunks":
                data = msgspec.convert(row.data, Json)
                self._attempt(data, row.time0).add_packed(row.type, data)
            case "assistant/attempt":
                self._draft = Draft.from_stream(msgspec.convert(row.data, Json))
            case "llm/retry" | "llm/retry-started" | "step/end":
                if self._draft:
                    self._draft.finished = True
            case "turn/start":
                if self._in_turn:
                    yield from self._end_turn("interrupted")
                self._in_turn = True
            case "turn/end":
                yield from self._end_turn(*_outcome(row.data))
            case "session/title":
                yield Title(self._line, msgspec.convert(msgspec.convert(row.data, Json).get("title"), str))
            case "subagent/catalog":
                self._delegations.catalogue(mapping(row.data))
            case kind if not _BOOKKEEPING.fullmatch(kind):
                self._file.unknown_kinds[kind] += 1

    def _message(self, row: _Row, data: Json) -> Iterator[Step]:
        role = _ROLES[row.type]
        span = self._span(row.surface_op)
        replaced = [message_id for message_id in self._context_ids[span] if message_id is not None]
        # The earliest logs have no message ids. These are the ones that the harness gives them in a migration.
        fallback_id = replaced[0] if replaced and role == "tool" else f"legacy-message:{self._session_id}:{row.seq}"
        message = convert_message(role, data, fallback_id)
        if row.time is not None:
            message["time"] = row.time
        if row.type == "developer/message":
            message["meta"] = {**message.get("meta", {}), "role": "developer"}
        # An empty reply only carries usage, and an empty system message only holds a place.
        shown = role == "user" or (bool(message["content"]) and not message["id"].startswith(_MIGRATED_PROMPT))
        meta = meta_of_reply(message, data) if role == "assistant" else {}
        if meta:
            message["meta"] = message.get("meta", {}) | meta
        if replaced:
            yield from self._delegations.release()
            yield Compaction(self._line, frozenset(replaced), [message] if shown else [])
        elif shown:  # This includes a message that replaces only messages that were left out, which would be lost.
            usage = None
            if role == "assistant":
                self._draft, usage = None, mapping(data.get("usage")) or None
            yield from self._delegations.add(Message(self._line, self._with_unique_id(message), usage))
        elif role == "assistant":
            self._draft = Draft.from_stream(data) or self._draft
            if self._draft:
                self._draft.finished, self._draft.meta = True, meta
        self._context_seqs[span] = [row.seq]
        self._context_ids[span] = [message["id"] if shown else None]

    def _add_to_context(self, seq: int | None, message_id: str | None) -> None:
        self._context_seqs.append(seq)
        self._context_ids.append(message_id)

    def _with_unique_id(self, message: Json) -> Json:
        """A repeated id would make one message a new version of the other."""
        wanted, copy = message["id"], 1
        while message["id"] in self._ids:
            copy += 1
            message["id"] = f"{wanted}~{copy}"
        self._ids.add(message["id"])
        return message

    def _span(self, surface_op: object) -> slice:
        """The part of the context that a message takes the place of."""
        if surface_op == "append":
            return slice(len(self._context_ids), None)
        if not isinstance(surface_op, dict):
            raise msgspec.ValidationError(f'surfaceOp is {surface_op!r:.40}, not "append" or a range')
        if "startSeq" in surface_op:
            _, first, last = msgspec.structs.astuple(msgspec.convert(surface_op, _SeqRange))
        else:
            _, first, last = msgspec.structs.astuple(msgspec.convert(surface_op, _Range))
        try:
            start = self._context_seqs.index(first)
            return slice(start, self._context_seqs.index(last, start) + 1)
        except ValueError:
            if self._start:
                raise CannotResume from None
            cause = f"a compaction replaces seq {first} to {last}, which the context does not hold"
            raise msgspec.ValidationError(cause) from None

    def _attempt(self, data: Json, time: int | None) -> Draft:
        """The draft that a chunk belongs to. A failed attempt gives way to the next one."""
        if self._draft is None or self._draft.finished or self._draft.step != data.get("step"):
            self._draft = Draft(time, data.get("step"))
        return self._draft

    def _end_turn(self, status: str, error: str | None = None) -> Iterator[Step]:
        yield from self._delegations.release()
        if self._draft and (message := self._draft.message()):
            yield Message(self._line, self._with_unique_id(message))
            self._add_to_context(None, message["id"])  # A compaction around it must remove it too.
        self._draft = None
        self._in_turn = False
        yield TurnEnd(self._line, status, error)


def _outcome(data: object) -> tuple[str, str | None]:
    reason = msgspec.convert(msgspec.convert(data, Json).get("reason"), Json)
    status = _STATUSES.get(str(reason.get("kind")), "completed")
    match reason:
        case {"error": {"message": str(text)}} | {"failure": {"message": str(text)}} | {"message": str(text)}:
            return status, text
    return status, None
