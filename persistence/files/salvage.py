"""Reading all that can still be read of a damaged file. Everything here blocks."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

from persistence.errors import Damaged
from persistence.files.reader import LogReader
from persistence.frames import BadFrame, decompress_unchecked
from persistence.schema.deltas import Resolver
from persistence.schema.header import decode_header
from persistence.schema.lines import decode_lines
from persistence.store import Salvaged


def salvage(path: Path) -> Generator[Salvaged, None, None]:
    with LogReader(path) as log:
        frames, start, resolver = log.frames, 0, Resolver(leave_holes=True)
        if not frames.size:
            yield Salvaged(0, 0, fault="the file is empty")
        while start < frames.size:
            try:
                end = frames.end_of(start)
                # A frame is sound as a whole or not at all. It may be large, so it is read twice.
                faults = [piece for piece in _pieces(log, start, end, resolver) if piece.fault]
            except BadFrame as fault:
                end = frames.next_start(start + 1)
                faults = [Salvaged(start, end - start, fault=str(fault))]
            except Damaged as fault:
                faults = [Salvaged(start, end - start, fault=str(fault))]
            if faults:
                yield faults[0]._replace(remains=decompress_unchecked(b"".join(frames.raw(start, end))))
            else:
                yield from _pieces(log, start, end, resolver)
            start = end


def _pieces(log: LogReader, start: int, end: int, resolver: Resolver) -> Iterator[Salvaged]:
    may_hold_header = start == 0
    for lines in log.runs_of_lines(start, end):
        if may_hold_header and lines.strip():
            may_hold_header = False
            first, _, rest = lines.lstrip().partition(b"\n")
            with suppress(Damaged):
                header, lines = decode_header(first), rest
                header.check_version()
                yield Salvaged(start, end - start, header=header)
        try:
            yield Salvaged(start, end - start, [log.resolve(event, resolver) for event in decode_lines(lines)])
        except Damaged as fault:
            yield Salvaged(start, end - start, fault=str(fault))
