"""Reading one log file, in bounded memory. Everything here blocks."""

import os
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Self
from zlib import crc32

from persistence.errors import Damaged
from persistence.files.sharing import open_to_read
from persistence.files.sources import find_sources
from persistence.frames import PIECE_BYTES, BadFrame, Frames
from persistence.schema.deltas import Resolver, Source, StoredDelta
from persistence.schema.events import Event
from persistence.schema.header import VERSION, Header, decode_header
from persistence.schema.lines import check_order, decode_line, decode_lines, split_lines
from persistence.schema.messages import Message
from persistence.store import START, Batch, Position, Stamp

# Earlier releases let a draft grow to a line of 480 MiB, so this is well above what the writer makes now.
MAX_LINE = 512 * 2**20


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class LogReader:
    """A log as far as `size` bytes, or as far as it went when opened."""

    def __init__(self, path: Path | str, size: int | None = None) -> None:
        self._file = open_to_read(path)
        self.stamp = stamp_of(os.fstat(self._file.fileno()))
        self.frames = Frames(self._file, self.stamp.size if size is None else min(size, self.stamp.size))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def header(self) -> tuple[Header, Position]:
        """The header, of whatever version, and the position after it."""
        try:
            end = self.frames.end_of(0)
            whole = self.frames.whole(0, end)
            runs = [whole[1]] if whole else self.runs_of_lines(0, end)
            lines = (line for run in runs for line in run.split(b"\n") if line.strip())
            header = decode_header(next(lines, b""))
            if header.version <= VERSION and next(lines, None):
                raise BadFrame("its frame holds more lines", end)
        except BadFrame as fault:
            raise Damaged(f"the header is unreadable: {fault}") from None
        return header, Position(end, -1, crc32(whole[0]) if whole else self._crc(0, end, 0))

    def batches(self, at: Position = START, after: int = -1) -> Iterator[Batch]:
        """The events after `at` and that seq, a frame or a slice of one at a time. Nothing of a bad frame is given."""
        resolver = Resolver()
        for batch in self.stored_batches(at):
            if at.seq < after:
                batch.events = [event for event in batch.events if event.seq > after]
            if any(type(event.data) is StoredDelta for event in batch.events):
                batch.events = [self.resolve(event, resolver) for event in batch.events]
                batch.text_size = max(batch.text_size, PIECE_BYTES)
            yield batch

    def resolve(self, event: Event, resolver: Resolver) -> Event:
        if not isinstance(event.data, StoredDelta):
            return event
        return resolver.resolve(event, self.messages_at(resolver.missing(event)))

    def messages_at(self, sources: Iterable[Source]) -> dict[Source, Message]:
        return find_sources(self.frames, self._events_in, sources)

    def stored_batches(self, at: Position) -> Iterator[Batch]:
        """As `batches`, but with each delta left as a StoredDelta."""
        if at == START:
            header, at = self.header()
            header.check_version()
            yield Batch([], at)
        while at.offset < self.frames.size:
            try:
                for batch in self._frame(at):
                    yield batch
                    at = batch.end or at
            except BadFrame as fault:
                if self.frames.is_torn(at.offset, fault):
                    return
                raise Damaged(f"bad frame at byte {at.offset}, after event {at.seq}: {fault}") from None

    def _events_in(self, start: int, end: int) -> Iterator[Event]:
        whole = self.frames.whole(start, end)
        for text in [whole[1]] if whole else self.runs_of_lines(start, end):
            for line in split_lines(text) if start else ():  # The first frame is the header's.
                yield from decode_line(line)

    def _frame(self, at: Position) -> Iterator[Batch]:
        """The events of the one frame at `at`."""
        start, end = at.offset, self.frames.end_of(at.offset)
        if whole := self.frames.whole(start, end):
            events = decode_lines(whole[1])
            yield Batch(events, Position(end, check_order(events, at.seq), crc32(whole[0], at.crc)), len(whole[1]))
            return
        # A large frame is read more than once, so that it is known to be sound without being held in memory.
        slices = _decode(self.runs_of_lines(start, end), at.seq)
        first = next(slices, [])
        more = sum(len(events) for events in slices)
        after = Position(end, at.seq + len(first) + more, self._crc(start, end, at.crc))
        if more:
            for events in _decode(self._runs(start, end), at.seq):
                yield Batch(events, None, PIECE_BYTES)
        yield Batch([] if more else first, after, PIECE_BYTES)

    def runs_of_lines(self, start: int, end: int) -> Iterator[bytes]:
        """The text of one frame, in pieces that hold whole lines. Nothing is given unless its checksum holds."""
        self._check_line_lengths(start, end)
        return self._runs(start, end)

    def starts_with(self, position: Position) -> bool:
        return position.offset <= self.frames.size and self._crc(0, position.offset, 0) == position.crc

    def _crc(self, start: int, end: int, crc: int) -> int:
        for piece in self.frames.raw(start, end):
            crc = crc32(piece, crc)
        return crc

    def _check_line_lengths(self, start: int, end: int) -> None:
        run = 0
        for piece in self.frames.text(start, end):
            run = len(piece) - piece.rindex(b"\n") if b"\n" in piece else run + len(piece)
            if run > MAX_LINE:
                raise Damaged(f"the frame at byte {start} holds a line longer than any that is ever written")

    def _runs(self, start: int, end: int) -> Iterator[bytes]:
        held = BytesIO()  # Unlike joining a list of pieces, this never has two copies of a long line.
        for piece in self.frames.text(start, end):
            lines, found, rest = piece.rpartition(b"\n")
            if found:
                held.write(lines)
                lines, held = held.getvalue(), BytesIO()
                yield lines
            held.write(rest)
        yield held.getvalue()


def _decode(runs: Iterable[bytes], last_seq: int) -> Iterator[list[Event]]:
    for text in runs:
        if events := decode_lines(text):
            last_seq = check_order(events, last_seq)
            yield events
