"""Events as the lines of a log.

Most lines are an event's JSON. A line that holds anything of format version 2 has `v2:` before its type, even in a log
that was begun in version 1. An earlier release takes an unknown type for a later release's, and anything else that it
does not know for damage, which it would offer to repair.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby, pairwise

import msgspec
from msgspec import UNSET, Raw
from msgspec.structs import replace

from persistence.errors import Damaged
from persistence.schema.attachments import Detached, may_hold_detached, messages_in
from persistence.schema.deltas import Delta, StoredDelta, stored_delta_of
from persistence.schema.events import Chunk, Event, HistoryReplace, decode_event, encode, encode_lines
from persistence.schema.messages import Block, File, Image, flatten
from persistence.schema.shapes import Natural, Object, Time

VERSION_2 = "v2:"
_START = b'{"type":"'
_START_OF_VERSION_2 = _START + VERSION_2.encode()
_JOINED_CHUNK_BYTES = 4  # for its length and its delay
_DATA = b',"data":{'
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


class _Additions(msgspec.Struct, omit_defaults=True):
    """The fields that a line of version 2 has in its `data`, beside those of its event."""

    kept: Raw = Raw()  # in a delta, whose `messages` are then only the new ones
    offsets: list[Time] = []
    lengths: list[Natural] = []  # in chunks that are joined: the characters of each
    delays: list[Time] = []  # and the milliseconds from each to the next


def encode_stored(events: Sequence[Event]) -> bytes:
    """One line for each event."""
    has_delta = any(isinstance(event.data, Delta | StoredDelta) for event in events)
    if not has_delta and not may_need_version_2(text := encode_lines(events)):
        return text
    return b"".join(map(_line, events))


def may_need_version_2(text: bytes) -> bool:
    """A quick test of the JSON of events that are not deltas."""
    return b'"url":"' in text and (b'{"type":"file"' in text or may_hold_detached(text))


def encode_joined(events: Sequence[Event]) -> bytes:
    """The same, with one line for each run of chunks that differ only in their text and time."""

    runs = (list(run) for _, run in groupby(events, _run_of))
    return b"".join(_joined_line(run) if len(run) > 1 else _line(run[0]) for run in runs)


def joined_size(events: Sequence[Event], previous: Event | None) -> int:
    """About how many bytes these events add to `encode_joined` of those before them."""
    size = 0
    for event in events:
        joins = previous is not None and isinstance(event.data, Chunk) and _run_of(event) == _run_of(previous)
        size += len(event.data.text.encode()) + _JOINED_CHUNK_BYTES if joins else len(_line(event))
        previous = event
    return size


def decode_lines(text: bytes) -> list[Event]:
    """A delta comes as a StoredDelta, for a Resolver to make whole.

    Unsupported is raised in preference to Damaged, because a repair would drop all of these lines together.
    """
    lines = split_lines(text)
    try:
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
    if not line.startswith(_START_OF_VERSION_2):
        return [decode_event(line)]
    try:
        fields: Object = _decode_fields(_START + line.removeprefix(_START_OF_VERSION_2))
        data = fields.get("data", b"null")
        added = msgspec.json.decode(data, type=_Additions)
        own = {key: value for key, value in _decode_fields(data).items() if key not in _Additions.__struct_fields__}
        event = decode_event(encode(fields | {"data": own}))
        if added.kept:
            return [replace(event, data=_stored_delta(event, added))]
        return list(_split_chunks(event, added)) if added.lengths else [event]
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Damaged(f"an event breaks the schema: {error}") from None


def check_order(events: list[Event], last_seq: int) -> int:
    """Check that the events follow `last_seq` with no gap, and return the new last seq."""
    for expected, event in enumerate(events, last_seq + 1):
        if event.seq != expected:
            raise Damaged(f"gap in seq: expected {expected}, found {event.seq}")
    return last_seq + len(events)


def _run_of(event: Event) -> object:
    if isinstance(event.data, Chunk) and event.op is UNSET and event.ignorable is UNSET:
        return event.turn, event.data.message_id, event.data.kind
    return event.seq


def _line(event: Event) -> bytes:
    if stored := stored_delta_of(event):
        return _with(_Additions(Raw(stored.kept), stored.offsets), encode_lines([replace(event, data=stored.new)]))
    line = encode_lines([event])
    is_new = may_need_version_2(line) and any(_has_new_block(one.content) for one in messages_in(event.data))
    return _with(_Additions(), line) if is_new else line


def _has_new_block(blocks: list[Block]) -> bool:
    return any(
        isinstance(block, File) or (isinstance(block, Image) and Detached.parse(block.url)) for block in flatten(blocks)
    )


def _joined_line(chunks: list[Event]) -> bytes:
    texts = [chunk.data.text for chunk in chunks]
    added = _Additions(lengths=list(map(len, texts)), delays=[b.time - a.time for a, b in pairwise(chunks)])
    if max(map(abs, added.delays)) >= 2**63:
        return encode_stored(chunks)
    return _with(added, encode_lines([replace(chunks[0], data=replace(chunks[0].data, text="".join(texts)))]))


def _with(added: _Additions, line: bytes) -> bytes:
    before, _, data = line.removeprefix(_START).partition(_DATA)
    fields = encode(added)[1:-1]
    return b"".join([_START_OF_VERSION_2, before, _DATA, fields, b"," if fields else b"", data])


def _stored_delta(event: Event, added: _Additions) -> StoredDelta:
    if not isinstance(event.data, HistoryReplace) or len(added.offsets) != len(event.data.messages):
        raise ValueError("`kept` needs a history/replace, and an offset for each of its messages")
    return StoredDelta(event.data, added.offsets, added.kept)


def _split_chunks(event: Event, added: _Additions) -> Iterator[Event]:
    data = event.data
    if not isinstance(data, Chunk) or sum(added.lengths) != len(data.text):
        raise ValueError("`lengths` must add up to the text of a chunk")
    spans, times = pairwise(accumulate(added.lengths, initial=0)), accumulate(added.delays, initial=event.time)
    for seq, ((start, end), time) in enumerate(zip(spans, times, strict=True), event.seq):
        yield replace(event, seq=seq, time=time, data=Chunk(data.message_id, data.kind, data.text[start:end]))
