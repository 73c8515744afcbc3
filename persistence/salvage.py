"""Reading all that can still be read of a damaged log. It blocks."""

from collections.abc import Iterator
from contextlib import suppress

from persistence.errors import Damaged
from persistence.frames import BadFrame
from persistence.reader import LogReader
from persistence.schema.events import Event, decode_event
from persistence.schema.header import Header, decode_header
from persistence.schema.shapes import Shape


class Loss(Shape):
    """A stretch of the original file that could not be kept."""

    offset: int
    bytes: int
    after_seq: int  # of the last event kept before it, as the original numbered it
    events: int | None  # how many are missing there; null if nothing follows to tell by
    cause: str


class Salvage:
    """Iterating gives every event of every sound frame, with its original seq, and fills in the fields."""

    def __init__(self, log: LogReader) -> None:
        self._log = log
        self.header: Header | None = None
        self.lost: list[Loss] = []
        self.kept = 0

    def __iter__(self) -> Iterator[Event]:
        frames, start, last_seq = self._log.frames, 0, -1
        gap: Loss | None = None
        while start < frames.size:
            end = None
            try:
                end = frames.end_of(start)
                for _ in self._events(start, end):  # A frame is kept whole or not at all, as a commit is.
                    pass
            except (BadFrame, Damaged) as fault:
                if end is None or isinstance(fault, BadFrame):
                    end = frames.next_good(start + 1) or frames.size
                if gap is None:
                    self.lost.append(gap := Loss(start, 0, last_seq, None, str(fault)))
                gap.bytes = end - gap.offset
            else:
                for event in self._events(start, end):
                    missing = max(0, event.seq - last_seq - 1)
                    if gap:
                        gap.events, gap = missing, None
                    elif missing:
                        self.lost.append(Loss(start, 0, last_seq, missing, "gap in seq"))
                    last_seq = event.seq
                    self.kept += 1
                    yield event
            start = end

    def _events(self, start: int, end: int) -> Iterator[Event]:
        may_be_header = start == 0
        for line in self._log.lines(start, end):
            if may_be_header:
                may_be_header = False
                with suppress(Damaged):
                    self.header = decode_header(line)
                    continue
            yield decode_event(line)
