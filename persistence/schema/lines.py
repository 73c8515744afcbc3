"""Events as the lines of a log.

Most lines are an event's JSON. A line that holds anything of format version 2 begins with `"version":2`, which makes an
earlier release report it as unsupported, even in a log that was begun in version 1.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby, pairwise

import msgspec
from msgspec import UNSET, Raw
from msgspec.structs import replace

from persistence.errors import Damaged
from persistence.schema.attachments import may_hold_detached
from persistence.schema.deltas import Delta, Patch, patch_of
from persistence.schema.events import Chunk, Event, HistoryReplace, decode_event, encode, encode_lines
from persistence.schema.shapes import Natural, Time

VERSION_2 = b'{"version":2,'


class _Additions(msgspec.Struct, omit_defaults=True):
    """The fields that a line of version 2 has beside those of its event."""

    version: int
    kept: Raw = Raw()  # in a delta, whose `messages` are then only the new ones
    offsets: list[Time] = []
    lengths: list[Natural] = []  # in chunks that are joined: the characters of each
    delays: list[Time] = []  # and the milliseconds from each to the next


def encode_stored(events: Sequence[Event]) -> bytes:
    """One line for each event."""
    if not any(isinstance(event.data, Delta | Patch) for event in events) and not may_hold_detached(
        text := encode_lines(events)
    ):
        return text
    return b"".join(map(_line, events))


def encode_joined(events: Sequence[Event]) -> bytes:
    """The same, with one line for each run of chunks that differ only in their text and time."""

    def run_of(event: Event) -> object:
        if isinstance(event.data, Chunk) and event.op is UNSET and event.ignorable is UNSET:
            return event.turn, event.data.message_id, event.data.kind
        return event.seq

    runs = (list(run) for _, run in groupby(events, run_of))
    return b"".join(_joined_line(run) if len(run) > 1 else _line(run[0]) for run in runs)


def decode_lines(text: bytes) -> list[Event]:
    """A delta comes as a Patch, for a Resolver to make whole.

    Unsupported is raised in preference to Damaged, because a repair would drop all of these lines together.
    """
    lines = split_lines(text)
    try:
        if VERSION_2 not in text:
            return [decode_event(line) for line in lines]
        return [event for line in lines for event in decode_line(line)]
    except Damaged:
        for line in lines:
            with suppress(Damaged):
                decode_line(line)
        raise


def split_lines(text: bytes) -> list[bytes]:
    # The text is split as bytes, because str.splitlines() would also split at U+2028 inside a JSON string.
    return [line for line in text.split(b"\n") if line and not line.isspace()]


def decode_line(line: bytes) -> list[Event]:
    if not line.startswith(VERSION_2):
        return [decode_event(line)]
    try:
        added, fields = msgspec.json.decode(line, type=_Additions), msgspec.json.decode(line, type=dict[str, Raw])
        event = decode_event(encode({key: fields[key] for key in fields if key not in _Additions.__struct_fields__}))
        if added.kept:
            return [replace(event, data=_patch(event, added))]
        return list(_split_chunks(event, added)) if added.lengths else [event]
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Damaged(f"an event breaks the schema: {error}") from None


def check_order(events: list[Event], last_seq: int) -> int:
    """Check that the events follow `last_seq` with no gap, and return the new last seq."""
    for expected, event in enumerate(events, last_seq + 1):
        if event.seq != expected:
            raise Damaged(f"gap in seq: expected {expected}, found {event.seq}")
    return last_seq + len(events)


def _line(event: Event) -> bytes:
    if patch := patch_of(event):
        return _with(_Additions(2, Raw(patch.kept), patch.offsets), encode_lines([replace(event, data=patch.new)]))
    return _with(_Additions(2), line) if may_hold_detached(line := encode_lines([event])) else line


def _joined_line(chunks: list[Event]) -> bytes:
    texts = [chunk.data.text for chunk in chunks]
    added = _Additions(2, lengths=list(map(len, texts)), delays=[b.time - a.time for a, b in pairwise(chunks)])
    if max(map(abs, added.delays)) >= 2**63:
        return encode_stored(chunks)
    return _with(added, encode_lines([replace(chunks[0], data=replace(chunks[0].data, text="".join(texts)))]))


def _with(added: _Additions, line: bytes) -> bytes:
    return b"%b,%b" % (encode(added)[:-1], line[1:])


def _patch(event: Event, added: _Additions) -> Patch:
    if not isinstance(event.data, HistoryReplace) or len(added.offsets) != len(event.data.messages):
        raise ValueError("`kept` needs a history/replace, and an offset for each of its messages")
    return Patch(event.data, added.offsets, added.kept)


def _split_chunks(event: Event, added: _Additions) -> Iterator[Event]:
    data = event.data
    if not isinstance(data, Chunk) or sum(added.lengths) != len(data.text):
        raise ValueError("`lengths` must add up to the text of a chunk")
    spans, times = pairwise(accumulate(added.lengths, initial=0)), accumulate(added.delays, initial=event.time)
    for seq, ((start, end), time) in enumerate(zip(spans, times, strict=True), event.seq):
        yield replace(event, seq=seq, time=time, data=Chunk(data.message_id, data.kind, data.text[start:end]))
