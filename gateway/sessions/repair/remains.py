"""Reading the text of a frame that failed its checks. Any byte may be wrong, so all that it gives is unchecked."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from persistence.errors import InvalidParams, Unreadable
from persistence.schema.deltas import StoredDelta
from persistence.schema.events import (
    MESSAGE_EVENT_BY_ROLE,
    PAYLOADS,
    ContextReplace,
    Event,
    HistoryReplace,
    LegacyImport,
    OneMessage,
    Payload,
    TurnEnd,
    TurnStart,
    WholeHistory,
    encode,
    messages_written,
)
from persistence.schema.limits import check_values
from persistence.schema.lines import decode_line
from persistence.schema.messages import Message

_MESSAGE_START = re.compile(r'\{\s*"id"\s*:')
_MESSAGE_KEYS = ('"role"', '"content"')
_COUNTED = OneMessage | WholeHistory | TurnStart | TurnEnd  # The starts and ends of turns are subtracted apart.
_OTHER_TYPES = "|".join(name for name, payload in PAYLOADS.items() if not issubclass(payload, _COUNTED))
_NO_MESSAGE = re.compile(f'"type": ?"(?:{_OTHER_TYPES}|v2:assistant/chunk|context/|session/|x-)'.encode())
_JOINED_CHUNKS = re.compile(rb'"data":\{"lengths":\[([\d,]*)')
_TURN_MARK = re.compile(rb'"type": ?"turn/(?:start|end)')
_DELTA = re.compile(r'.{0,150}("kept":|"data":\{"\w+":\[\[)')  # The damage may have hit either of these signs.
_TYPE_CHARACTERS = 100  # An event's type is within this many of the start of its line.


class Hole(msgspec.Struct):
    """Something that cannot be read, and about how many messages it held. None if nothing tells."""

    messages: int | None


class Sides(NamedTuple):
    """The sound events around a bad stretch, where there are any."""

    before: Event | None
    last_in_turn: Event | None  # the last one before it that has a turn
    after: Event | None


def read_remains(text: bytes, sides: Sides) -> list[Event | Hole]:
    found: list[Event | Hole] = []
    lines = text.split(b"\n")
    last, broken = sides.before, 0  # the last line that was whole, and how many since were not
    beyond = sides.after.seq if sides.after else _seq(last) + len(lines) + 1
    for line in filter(bytes.strip, lines):
        try:
            events = decode_line(line)
        except Unreadable:
            events = []
        # In a delta, the numbers that name its kept messages may be wrong.
        if not events or isinstance(events[0].data, StoredDelta):
            found += _parts_of(line.decode(errors="replace"), last)
            broken += 1
            continue
        for event in events:
            if not _seq(last) < event.seq < beyond + len(events) * (not sides.after):  # A digit of it is wrong.
                event.seq = _seq(last) + broken + 1
            found.append(event)
            last, broken = event, 0
    if sides.after:
        seen = sum(one.messages or 0 if isinstance(one, Hole) else len(messages_written(one.data)) for one in found)
        found.append(Hole(max(0, _messages_held(text, sides.before, sides.last_in_turn, sides.after) - seen)))
    elif not text.endswith(b"\n"):
        found.append(Hole(None))
    return found


def _parts_of(line: str, last: Event | None) -> Iterator[Event | Hole]:
    """The messages in a line that is no event. One line can hold a whole history, of which most may be intact."""

    def event(data: Payload) -> Event:
        return Event(type=data.TYPE, seq=_seq(last) + 1, time=last.time if last else 0, data=data)

    if ContextReplace.TYPE in line[:_TYPE_CHARACTERS]:  # These are not messages of the history.
        return
    replaces = any(type.TYPE in line[:_TYPE_CHARACTERS] for type in (HistoryReplace, LegacyImport))
    replaces &= not _DELTA.match(line)  # It holds only what changed, so what came before it stays.
    read_to = 0
    for start in _MESSAGE_START.finditer(line):
        if start.start() >= read_to and (read := _message_at(line, start.start())):
            if replaces and not read_to:  # The history is only cleared if there is something to put in its place.
                yield event(HistoryReplace([], "repair"))
            yield _hole(line[read_to : start.start()])
            message, read_to = read
            yield event(MESSAGE_EVENT_BY_ROLE[message.role](message))
    yield _hole(line[read_to:])


def _message_at(line: str, start: int) -> tuple[Message, int] | None:
    with suppress(ValueError, RecursionError, msgspec.ValidationError, InvalidParams):
        value, end = json.JSONDecoder().raw_decode(line, start)
        check_values({"data": {"message": value}}, encode(value))
        return msgspec.convert(value, Message), end
    return None


def _hole(text: str) -> Hole:
    role, content = (text.count(key) for key in _MESSAGE_KEYS)
    return Hole(role or min(content, 1))  # The damage may have hit either key, and blocks have a `content` too.


def _messages_held(text: bytes, before: Event | None, last_in_turn: Event | None, after: Event) -> int:
    """Each event of the stretch counts as a message, unless its text or the numbers of the turns show otherwise."""
    count = after.seq - _seq(before) - 1 - len(_NO_MESSAGE.findall(text))
    count -= sum(lengths.count(b",") for lengths in _JOINED_CHUNKS.findall(text))
    if after.turn is UNSET:
        return count - len(_TURN_MARK.findall(text))
    turns = after.turn - ((last_in_turn.turn or 0) if last_in_turn else 0)
    was_closed = last_in_turn is None or isinstance(last_in_turn.data, TurnEnd)
    return count - (2 * turns - was_closed - isinstance(after.data, TurnStart))


def _seq(event: Event | None) -> int:
    return event.seq if event else -1
