"""How an index holds token usage: one row for each reply that has any. Both indexes write it this way. No I/O.

Tokens that were spent stay spent, so a row outlives its message's place in the history.
"""

from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

from msgspec import UNSET

from persistence.schema.deltas import sources_of
from persistence.schema.events import (
    AssistantMessage,
    ContextReplace,
    Event,
    HistoryReplace,
    LegacyImport,
    Retract,
    TurnEnd,
    Upsert,
)
from persistence.schema.messages import Message, Reasoning, Text, ToolCall
from persistence.schema.usage import chat_completions_usage
from projections.folds.imports import GROWN

_NAMES = "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens"
_TOO_MANY = 2**30  # No request is this large, and smaller counts cannot make a sum overflow.
_LONGEST_MODEL = 200
_LAST_TIME = 253_402_000_000_000  # late in the year 9999, where Python's calendar ends
_OPENING_LENGTH = 200


class Tokens(NamedTuple):
    """The input includes both cache figures, and the output includes reasoning."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int


class UsageRow(NamedTuple):
    key: int  # a hash of the message's id, or minus the turn's number for what a `turn/end` reports
    turn: int  # 0 outside a turn
    time: int
    fingerprint: int  # Rows with the same time and fingerprint are copies of one reply, in whatever sessions.
    model: bytes  # empty if it is not known
    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int


class UsageChanges:
    """What some events do to a session's rows. An index applies it by these rules:

    A row whose key is taken only changes the model and the tokens there. So an edited reply counts once, and is still
    known for the one that a fork copied. A turn's own row is left out if any reply in that turn has a row.
    """

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.rows: dict[int, UsageRow] = {}
        self.removed: set[int] = set()
        self._last_turn = 0  # that has a row
        self.add(events)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            data = event.data
            if type(data) is AssistantMessage:
                self._put(event, data.message, data.usage)
            elif type(data) is TurnEnd:
                self._put_turn(event, data.usage)
            elif type(data) is Upsert:
                # While a transcript's turn is unfinished, its usage may yet move from one message to another.
                if not self._put(event, data.message) and data.reason == GROWN:
                    self._remove([data.message.id])
            elif type(data) is Retract and data.reason == GROWN:
                self._remove(data.message_ids)
            elif type(data) is ContextReplace:  # A compaction's summary may be nowhere else.
                for message in data.messages:
                    self._put(event, message)
            elif isinstance(data, HistoryReplace | LegacyImport):
                for message, source in zip(data.messages, sources_of(event), strict=True):
                    if source.seq == event.seq:
                        self._put(event, message)

    def _put(self, event: Event, message: Message, of_event: object = None) -> bool:
        meta = message.meta or {}
        if not (tokens := _tokens_in(meta.get("usage")) or _tokens_in(of_event)):
            return False
        key, model = _key_of(message.id), _model_of(message)
        if earlier := self.rows.get(key):
            self.rows[key] = earlier._replace(model=model, **tokens._asdict())
            return True
        # Some tools give a fork's messages new ids, but keep their times. An event's time alone says too little.
        if message.time is not UNSET and 0 <= message.time <= _LAST_TIME:
            time, mark = message.time, _opening_of(message)
        else:
            time, mark = event.time, message.id + _opening_of(message)
        self._add_row(key, event, time, model, tokens, mark)
        return True

    def _put_turn(self, event: Event, usage: object) -> None:
        if usage and event.turn and event.turn != self._last_turn and (tokens := _tokens_in(usage)):
            self._add_row(-event.turn, event, event.time, b"", tokens, f"{event.seq} {tokens.output}")

    def _add_row(self, key: int, event: Event, time: int, model: bytes, tokens: Tokens, mark: str) -> None:
        # The rest of the content and the output's count are left out, because they grow while a tool writes the reply.
        fingerprint = crc32(b"%s %d %s" % (model, tokens.input, mark.encode())) - 2**31
        self._last_turn = event.turn or 0
        self.rows[key] = UsageRow(key, self._last_turn, min(max(time, 0), _LAST_TIME), fingerprint, model, *tokens)
        self.removed.discard(key)

    def _remove(self, message_ids: list[str]) -> None:
        for key in map(_key_of, message_ids):
            self.rows.pop(key, None)
            self.removed.add(key)


def _tokens_in(usage: object) -> Tokens | None:
    """From our own shape or that of Chat Completions. Anyone can write anything here, and what is no count is 0."""
    if isinstance(usage, dict) and "prompt_tokens" in usage:
        usage = chat_completions_usage(usage)
    if not isinstance(usage, dict):
        return None
    counts = [count if type(count) is int and 0 < count < _TOO_MANY else 0 for count in map(usage.get, _NAMES)]
    input, output, read, written, reasoning = counts
    return Tokens(max(input, read + written), max(output, reasoning), read, written, reasoning) if any(counts) else None


def _model_of(message: Message) -> bytes:
    model = (message.meta or {}).get("model") or (message.source or {}).get("model")
    return model.encode() if isinstance(model, str) and len(model) <= _LONGEST_MODEL else b""


def _opening_of(message: Message) -> str:
    first = message.content[0] if message.content else None
    if type(first) is Text or type(first) is Reasoning:
        return first.text[:_OPENING_LENGTH]
    return first.arguments[:_OPENING_LENGTH] if type(first) is ToolCall else ""


def _key_of(message_id: str) -> int:
    """47 bits, which SQLite stores in six bytes."""
    return int.from_bytes(blake2b(message_id.encode(), digest_size=6).digest()) >> 1
