"""Reading the messages that a delta keeps from earlier in its file. Everything here blocks."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from persistence.errors import Damaged
from persistence.frames import BadFrame, Frames
from persistence.schema.deltas import Source, find_messages, places_by_seq
from persistence.schema.events import Event
from persistence.schema.messages import Message

_SCAN_BYTES = 4096  # A stretch this short is read from its start, and not halved again.

EventsIn = Callable[[int, int], Iterator[Event]]  # given where a frame starts and ends


def find_sources(frames: Frames, events_in: EventsIn, sources: Iterable[Source]) -> dict[Source, Message]:
    """Those that can be read. Seqs rise through a file, so a binary search finds them with no index."""
    places, found = places_by_seq(sources), dict[Source, Message]()

    def first_seq(start: int, end: int) -> tuple[int, int] | None:
        """Where the first sound frame in this stretch starts, and its first seq."""
        while (start := frames.next_start(start)) < end:
            with suppress(BadFrame, Damaged):
                if event := next(events_in(start, frames.end_of(start)), None):
                    return start, event.seq
            start += 1
        return None

    def scan(start: int, end: int, last_seq: int) -> None:
        while start < end:
            try:
                for event in events_in(start, after := frames.end_of(start)):
                    if event.seq in places:
                        found.update(find_messages(event, places[event.seq]))
                    if event.seq >= last_seq:
                        return
            except (BadFrame, Damaged):
                after = frames.next_start(start + 1)
            start = after

    def search(start: int, end: int, seqs: list[int]) -> None:
        """The events are in the frames that start in this stretch."""
        while seqs and end - start > _SCAN_BYTES * len(seqs):
            middle = (start + end) // 2
            if frame := first_seq(middle, end):
                split = bisect_left(seqs, frame[1])
                search(frame[0], end, seqs[split:])
                seqs = seqs[:split]
            end = middle
        if seqs:
            scan(start, end, seqs[-1])

    search(0, frames.size, sorted(places))
    return found
