"""DeepSeek Harness session logs, generation 0."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from gateway.importers.dsh_messages import Draft, convert_message
from gateway.importers.lines import JsonLines
from gateway.importers.steps import (
    Compaction,
    Header,
    Json,
    Message,
    SourceError,
    Step,
    Title,
    Transcript,
    TurnEnd,
    Unfinished,
)

_FILE_NAME = re.compile(r"session(?:\.v(\d+))?\.jsonl(?:\.zstd)?")
_ROLES = {"user/message": "user", "steering/message": "user", "assistant/message": "assistant", "tool/result": "tool"}
_STATUSES = {
    "aborted": "cancelled",
    "disposed": "cancelled",
    "error": "failed",
    "blocked": "failed",
    "interrupted": "interrupted",
}
# The harness's own bookkeeping: settings, audit records, and copies of what the messages hold.
_BOOKKEEPING = re.compile(
    r"""(agent|agent-preset|approval|command|compact|compaction|feedback|goal|hook|llm|model|permission|plan|request
        |sandbox|schedule|session-log-deepseek|step|subagent|team|todo|tool-workflow|web)/.+
        |session/(end-seed|title-llm-request)|tool/(call|code-dispatch|code-dispatch-start)|tool-call-chunks""",
    re.VERBOSE,
)


class _Header(msgspec.Struct, rename="camel"):
    id: str
    created_at: int
    cwd: str | None = None
    parent_session: str | None = None


class _Range(msgspec.Struct):
    op: Literal["replace"]
    start: int
    end: int


class _Row(msgspec.Struct, rename="camel"):
    type: str
    data: Any = None
    seq: int | None = None
    time: int | None = None
    seq0: int | None = None  # A row of packed chunks has these two instead.
    time0: int | None = None
    surface_op: Literal["append"] | _Range = "append"


def generation(file_name: str) -> int | None:
    """Which generation of a session's log a file is, if it is named as one."""
    match = _FILE_NAME.fullmatch(file_name)
    return int(match[1] or 0) if match else None


def recognises(first: Json) -> bool:
    # The gateway's own logs begin in the same way, but with a logId.
    return first.get("type") == "session" and "version" in first and "logId" not in first


def read(lines: JsonLines) -> Transcript:
    rows = iter(lines)
    line, first = next(rows)
    if first["version"] != 0:
        raise SourceError(f"a DeepSeek Harness log of generation {first['version']!r}; only 0 can be imported", line)
    try:
        head = msgspec.convert(first, _Header)
    except msgspec.ValidationError as error:
        raise SourceError(f"bad header: {error}", line) from None
    reader = _Reader()
    header = Header("dsh", 0, head.id, head.created_at, head.cwd, head.parent_session)
    return Transcript(header, reader.steps(rows), reader.unknown_kinds)


class _Reader:
    def __init__(self) -> None:
        self.unknown_kinds: Counter[str] = Counter()
        self._line = 0
        self._in_turn = False
        self._draft: Draft | None = None
        self._ids: set[str] = set()
        # The model's context, in order. A compaction names its ends by seq, and they need not be in seq order.
        self._context_seqs: list[int | None] = []
        self._context_ids: list[str] = []

    def steps(self, rows: Iterator[tuple[int, Json]]) -> Iterator[Step]:
        for self._line, value in rows:
            try:
                yield from self._row(msgspec.convert(value, _Row))
            except msgspec.ValidationError as error:
                raise SourceError(f"bad {value.get('type', 'event')}: {error}", self._line) from None
        if self._in_turn:
            yield Unfinished(self._line)
            yield from self._end_turn("interrupted")

    def _row(self, row: _Row) -> Iterator[Step]:
        match row.type:
            case kind if kind in _ROLES:
                yield from self._message(row, msgspec.convert(row.data, Json))
            case "assistant/chunk":
                data = msgspec.convert(row.data, Json)
                self._attempt(data, row.seq, row.time).add_chunk(data.get("chunk"))
            case "text-chunks" | "reasoning-chunks":
                data = msgspec.convert(row.data, Json)
                self._attempt(data, row.seq0, row.time0).add_packed(row.type.removesuffix("-chunks"), data)
            case "llm/retry" if self._draft:
                self._draft.finished = True
            case "turn/start":
                if self._in_turn:
                    yield from self._end_turn("interrupted")
                self._in_turn = True
            case "turn/end":
                yield from self._end_turn(*_outcome(row.data))
            case "session/title":
                yield Title(self._line, msgspec.convert(msgspec.convert(row.data, Json).get("title"), str))
            case kind if not _BOOKKEEPING.fullmatch(kind):
                self.unknown_kinds[kind] += 1

    def _message(self, row: _Row, data: Json) -> Iterator[Step]:
        role = _ROLES[row.type]
        message = convert_message(role, data, f"dsh-{row.seq}")
        if row.time is not None:
            message["time"] = row.time
        # An empty reply only carries usage; the harness shows it to neither the person nor the model.
        shown = role != "assistant" or bool(message["content"])
        if isinstance(row.surface_op, _Range):
            span = self._span(row.surface_op)
            yield Compaction(self._line, frozenset(self._context_ids[span]), [message] if shown else [])
        else:
            span = slice(len(self._context_ids), None)
            while message["id"] in self._ids:  # The gateway would refuse it, and so the rest of the file.
                message["id"] += f"~{row.seq}"
            self._ids.add(message["id"])
            usage = None
            if role == "assistant":
                self._draft = None
                usage = msgspec.convert(data.get("usage"), Json | None)
            if shown:
                yield Message(self._line, message, usage)
        self._context_seqs[span] = [row.seq]
        self._context_ids[span] = [message["id"]]

    def _span(self, replaced: _Range) -> slice:
        try:
            start = self._context_seqs.index(replaced.start)
            return slice(start, self._context_seqs.index(replaced.end, start) + 1)
        except ValueError:
            cause = f"a compaction replaces seq {replaced.start} to {replaced.end}, which the context does not hold"
            raise SourceError(cause, self._line) from None

    def _attempt(self, data: Json, seq: int | None, time: int | None) -> Draft:
        """The draft that a chunk belongs to. A failed attempt gives way to the next one."""
        if self._draft is None or self._draft.finished or self._draft.step != data.get("step"):
            self._draft = Draft(f"dsh-{seq}", time, data.get("step"))
        return self._draft

    def _end_turn(self, status: str, error: str | None = None) -> Iterator[Step]:
        if self._draft and (message := self._draft.message()):
            yield Message(self._line, message)
            self._context_seqs.append(None)  # So that a compaction around it takes it too.
            self._context_ids.append(message["id"])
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
