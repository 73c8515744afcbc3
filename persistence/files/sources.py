"""Reading the messages that a delta keeps from earlier in its file. Everything here blocks."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from persistence.errors import Damaged
from persistence.frames import BadFrame, Frames
from persistence.schema.deltas import Source, find_messages, places_by_seq
from persistence.schema.events import Event
from persistence.schema.messages import Message

_SCAN_BYTES = 4096  # A stretch this short is read from its start, and not halved again.
_FIRST_SEQ = re.compile(rb'\{"type":"[^"\\]*","seq":(\d{1,19}),')

EventsIn = Callable[[int, int], Iterator[Event]]  # given where a frame starts and ends


def find_sources(frames: Frames, events_in: EventsIn, sources: Iterable[Source]) -> dict[Source, Message]:
    """Those that can be read. Seqs rise through a file, so a binary search finds them with no index."""
    places, found = places_by_seq(sources), dict[Source, Message]()

    def first_frame(start: int, end: int) -> tuple[int, int] | None:
        """Where the first readable frame in this stretch starts, and its first seq."""
        while (start := frames.next_start(start)) < min(end, frames.size):
            with suppress(BadFrame, Damaged):
                if (seq := first_seq(start, frames.end_of(start))) is not None:
                    return start, seq
            start += 1
        return None

    def first_seq(start: int, end: int) -> int | None:
        """A large frame may have nothing to do with the delta, so only its beginning is read."""
        if not frames.whole(start, end) and (seq := _FIRST_SEQ.match(next(frames.text(start, end), b""))):
            return int(seq[1])
        return next((event.seq for event in events_in(start, end)), None)

    def scan(start: int, end: int, seqs: list[int]) -> None:
        while start < end and seqs:
            try:
                after = frames.end_of(start)
                following = first_frame(after, after + 1) if after - start > _SCAN_BYTES else None
                for event in () if following and following[1] <= seqs[0] else events_in(start, after):
                    if event.seq in places:
                        found.update(find_messages(event, places[event.seq]))
                        del seqs[: bisect_right(seqs, event.seq)]
                    if not seqs:
                        return
            except (BadFrame, Damaged):
                after = frames.next_start(start + 1)
            start = after

    def search(start: int, end: int, seqs: list[int]) -> None:
        """The events are in the frames that start in this stretch."""
        while seqs and end - start > _SCAN_BYTES * len(seqs):
            middle = (start + end) // 2
            if frame := first_frame(middle, end):
                split = bisect_left(seqs, frame[1])
                search(frame[0], end, seqs[split:])
                seqs = seqs[:split]
            end = middle
        scan(start, end, seqs)

    search(0, frames.size, sorted(places))
    return found
