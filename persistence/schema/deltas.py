"""Storing a `history/replace` as what it changes. No I/O.

Each message in a history has a **place**, a number that orders it, and a **source**: its place together with the seq of
the event that holds its text. A **delta** holds only the messages that are new, and names the sources of the others.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from persistence.errors import Damaged
from persistence.schema.events import Event, HistoryReplace, OneMessage, Retract, WholeHistory, encode, messages_written
from persistence.schema.messages import Message
from persistence.schema.shapes import Natural, Positive, Time

SMALLEST_DELTA = 4096  # A history of fewer bytes is stored whole, which is quicker and easier to read.
_PLACE_BITS = 24
_BYTES_PER_KEPT = 4


def place_at(seq: int, index: int = 0) -> int:
    """The place of a message that the event `seq` added at the end. Every earlier one has a lower place."""
    return (seq << _PLACE_BITS) + index


def seq_of_place(place: int) -> int:
    return place >> _PLACE_BITS


class Source(NamedTuple):
    seq: int
    place: int


class StoredDelta(NamedTuple):
    """A delta as it is stored. Sorting its new and its kept messages by their places gives the history.

    A place is stored as its **offset** from `place_at` its event's seq, which is usually the message's index there.
    """

    new: HistoryReplace
    offsets: list[int]  # of the new messages
    kept: bytes | msgspec.Raw  # JSON runs. It is left undecoded, because finding a new message does not need it.


_Run = tuple[Natural, Time, Positive]  # a seq, an offset, and how many messages in a row from there on
_decode_runs = msgspec.json.Decoder(list[_Run]).decode


class Delta(HistoryReplace, dict=True):
    """It has all its messages, and encodes as any replacement does. Only a log and an index look at `sources`."""

    @cached_property
    def sources(self) -> list[Source]:
        """One for each message. A copy that was made with other messages has none, and so is stored whole."""
        return []

    @cached_property
    def holes(self) -> list[tuple[int, int]]:
        """For a repair: the index and the source's seq of each message that could not be read, and was left out."""
        return []


def sources_of(event: Event) -> list[Source]:
    """The source of each message that an event writes, if it is not an edit in place."""
    if isinstance(event.data, Delta) and event.data.sources:
        return event.data.sources
    return [Source(event.seq, place_at(event.seq, index)) for index in range(len(messages_written(event.data)))]


def stored_delta_of(event: Event) -> StoredDelta | None:
    """None unless the event is a delta."""
    if not (isinstance(data := event.data, Delta) and data.sources):
        return data if isinstance(data, StoredDelta) else None
    stored = StoredDelta(HistoryReplace([], data.reason, data.source_sequences), [], b"")
    runs, last = list[list[int]](), None
    for message, (seq, place) in zip(data.messages, data.sources, strict=True):
        if seq == event.seq:
            stored.new.messages.append(message)
            stored.offsets.append(place - place_at(seq))
        elif last == (seq, place - 1):
            runs[-1][2] += 1
        else:
            runs.append([seq, place - place_at(seq), 1])
        last = seq, place
    return stored._replace(kept=encode(runs))


def weight_of_deltas(events: Iterable[Event]) -> int:
    """Bytes to count for deltas when filling a frame. Their lines are short, but a reader makes them all whole."""
    weight = 0
    for event in events:
        if isinstance(event.data, Delta | StoredDelta):
            kept = event.data.sources if isinstance(event.data, Delta) else _kept_in(event)
            weight += _BYTES_PER_KEPT * len(kept)
    return weight


def find_messages(event: Event, places: Iterable[int]) -> dict[Source, Message]:
    """The messages at these places, of those that an event holds itself. It is as decoded, so perhaps a StoredDelta."""
    data, wanted = event.data, [Source(event.seq, place) for place in places]
    if isinstance(data, OneMessage):
        return dict.fromkeys(wanted[:1], data.message)
    held = (
        _new_in(event)
        if isinstance(data, StoredDelta)
        else dict(zip(sources_of(event), messages_written(data), strict=True))
    )
    return {source: held[source] for source in wanted if source in held}


def places_by_seq(sources: Iterable[Source]) -> dict[int, list[int]]:
    places: dict[int, list[int]] = {}
    for seq, place in sources:
        places.setdefault(seq, []).append(place)
    return places


class Resolver:
    """Makes the deltas of one reading of a log whole. It remembers the last, as the next mostly keeps the same."""

    def __init__(self, *, leave_holes: bool = False) -> None:
        self._leave_holes = leave_holes
        self._last: dict[Source, Message] = {}

    def missing(self, event: Event) -> list[Source]:
        """What `resolve` needs to have read from the log."""
        return [source for source in _kept_in(event) if source not in self._last]

    def resolve(self, event: Event, found: Mapping[Source, Message]) -> Event:
        stored, new = event.data, _new_in(event)
        whole, holes = dict[Source, Message](), list[tuple[int, int]]()
        for source in sorted([*_kept_in(event), *new], key=attrgetter("place")):
            if message := self._last.get(source) or found.get(source) or new.get(source):
                whole[source] = message
            elif self._leave_holes:
                holes.append((len(whole), source.seq))
            else:
                raise Damaged(f"event {event.seq} keeps a message of event {source.seq}, which cannot be read")
        self._last = whole
        try:
            data = Delta(list(whole.values()), stored.new.reason, stored.new.source_sequences)
        except ValueError as error:
            raise Damaged(f"event {event.seq} ({event.type}) breaks the schema: {error}") from None
        data.sources.extend(whole)
        data.holes.extend(holes)
        return replace(event, data=data)


class Differ:
    """Follows a history through its events, without their text, and turns each replacement into a delta."""

    def __init__(self, known: Mapping[Source, Message] = {}) -> None:
        """It may start part way through a log, if it is told of each message there that a replacement might keep."""
        self._held = {message.id: (source, _digest(encode(message))) for source, message in known.items()}

    def apply(self, event: Event) -> Event:
        data = event.data
        if isinstance(data, WholeHistory):
            return self._replace_all(event)
        if isinstance(data, Retract):
            for message_id in data.message_ids:
                self._held.pop(message_id, None)
        elif isinstance(data, OneMessage):
            before = self._held.get(data.message.id)
            source = Source(event.seq, before[0].place if before else place_at(event.seq))
            self._held[data.message.id] = source, _digest(encode(data.message))
        return event

    def _replace_all(self, event: Event) -> Event:
        data, digests, size = event.data, list[bytes](), 0
        for text in map(encode, data.messages):
            digests.append(_digest(text))
            size += len(text)
        if isinstance(data, HistoryReplace):
            kept = self._keepable(data.messages, digests) if size >= SMALLEST_DELTA else {}
            if kept:
                event = replace(event, data=Delta(data.messages, data.reason, data.source_sequences))
                event.data.sources.extend(_with_new(event.seq, kept, len(digests)))
            elif isinstance(data, Delta):
                event = replace(event, data=HistoryReplace(data.messages, data.reason, data.source_sequences))
        ids = (message.id for message in data.messages)
        self._held = dict(zip(ids, zip(sources_of(event), digests, strict=True), strict=True))
        return event

    def _keepable(self, messages: list[Message], digests: list[bytes]) -> dict[int, Source]:
        """As many of the unchanged messages as can stay in their places, by index.

        Between two that stay there must be a free place for each message that comes between them. That is so exactly
        if their place less their index never falls, so this finds a longest such subsequence by patience sorting.
        """
        tops, chains = list[int](), list[Any]()  # For each length: the lowest last value, and that subsequence.
        for index, (message, digest) in enumerate(zip(messages, digests, strict=True)):
            source, held_digest = self._held.get(message.id, (None, None))
            if source and held_digest == digest and source.place >= index:
                at = bisect_right(tops, source.place - index)
                tops[at : at + 1] = [source.place - index]
                chains[at : at + 1] = [(index, source, chains[at - 1] if at else None)]
        kept, chain = {}, chains[-1] if chains else None
        while chain:
            index, source, chain = chain
            kept[index] = source
        return kept


def _new_in(event: Event) -> dict[Source, Message]:
    stored: StoredDelta = event.data
    sources = (Source(event.seq, place_at(event.seq, offset)) for offset in stored.offsets)
    return dict(zip(sources, stored.new.messages, strict=True))


def _kept_in(event: Event) -> list[Source]:
    try:
        runs = _decode_runs(event.data.kept)
    except msgspec.DecodeError as error:
        raise Damaged(f"event {event.seq} ({event.type}) breaks the schema: {error}") from None
    if any(seq >= event.seq for seq, _, _ in runs) or sum(length for _, _, length in runs) >> _PLACE_BITS:
        raise Damaged(f"event {event.seq} keeps messages that cannot have come before it")
    return [Source(seq, place_at(seq, offset + at)) for seq, offset, length in runs for at in range(length)]


def _with_new(seq: int, kept: Mapping[int, Source], length: int) -> list[Source]:
    """A new message takes the place just before the message that follows it, or a new one if no kept one does."""
    sources, last_kept = list[Source](), max(kept, default=-1)
    for index in reversed(range(length)):
        place = place_at(seq, index) if index >= last_kept else sources[-1].place - 1
        sources.append(kept.get(index) or Source(seq, place))
    return sources[::-1]


def _digest(text: bytes) -> bytes:
    return hashlib.blake2b(text, digest_size=16).digest()
