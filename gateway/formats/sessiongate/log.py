"""The `events` export: a session's whole log, with one event on each line."""

from collections.abc import AsyncIterator, Iterator
from itertools import chain
from pathlib import Path

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, JsonLines
from gateway.formats.sessiongate.checks import encode_within_limits, errors_at
from gateway.sessions.snapshot import Snapshot
from persistence.errors import Damaged, Unreadable
from persistence.files.reader import LogReader
from persistence.schema.events import Event, decode_event, encode_lines
from persistence.schema.header import VERSION, Header, decode_header


async def write_log(snapshot: Snapshot) -> AsyncIterator[bytes]:
    # Only the logId tells this file from another tool's log, so it is written even if the stored header has none.
    yield snapshot.header.replace(log_id=snapshot.header.identity).line()
    count = 0
    async for lines in snapshot.events():
        count += len(lines)
        yield b"\n".join([*lines, b""])
    if snapshot.damage:
        time, data = snapshot.summary.updated_at, {"cause": snapshot.damage}
        yield encode_lines([Event(type="x-export-damage", seq=count, time=time, data=data, ignorable=True)])


def read_header(path: Path) -> Header:
    line, first = next(_rows(path), (1, {}))
    with errors_at(line):
        header = decode_header(encode_within_limits(first))
    if header.version > VERSION:
        raise SourceError(f"the export has format version {header.version}, which needs a newer release", line)
    return header


def read_log(path: Path) -> Iterator[Event]:
    rows = _rows(path)
    next(rows)
    for seq, (line, row) in enumerate(rows):
        with errors_at(line):
            event = decode_event(encode_within_limits(row))
        if event.seq != seq:
            raise SourceError(f"gap in seq: expected {seq}, found {event.seq}", line)
        yield event


def _rows(path: Path) -> Iterator[tuple[int, Json]]:
    """A file from a data folder is read as a stored log, so that a half-written commit at its end is left out."""
    with LogReader(path) as log:
        try:
            header = log.header()[0]
        except Damaged:  # It is plain text, or an export that someone compressed.
            yield from JsonLines(path)
            return
        line = 1
        yield line, msgspec.json.decode(header.line())
        try:
            for line, event in enumerate(chain.from_iterable(batch.events for batch in log.batches()), 2):
                yield line, msgspec.to_builtins(event)
        except Unreadable as error:
            raise SourceError(str(error), line + 1) from None
