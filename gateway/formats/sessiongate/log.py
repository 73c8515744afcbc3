"""The `events` export: a session's whole log, with one event on each line."""

import codecs
import os
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import JsonLines, read_errors, replace_lone_surrogates, split_lines
from gateway.formats.sessiongate.checks import decode_within_limits, errors_at
from gateway.sessions.snapshot import Snapshot
from persistence.frames import BadFrame, Frames
from persistence.schema.events import Event, decode_event, encode_lines
from persistence.schema.header import VERSION, Header, decode_header
from persistence.schema.limits import check_values
from persistence.schema.sizes import MAX_EVENT_BYTES

_MAX_BLANK_LINES = 100  # in a row. Billions of them would compress to almost nothing, and take hours to skip.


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
    line, text = next(_checked_lines(path), (1, b""))
    with errors_at(line):
        header = decode_header(text)
    if header.version > VERSION:
        raise SourceError(f"the export has format version {header.version}, which needs a newer release", line)
    return header


def read_log(path: Path) -> Iterator[tuple[Event, int]]:
    """Each event, with the length of its line."""
    lines = _checked_lines(path)
    next(lines)
    for seq, (line, text) in enumerate(lines):
        with errors_at(line):
            event = decode_event(text)
        if event.seq != seq:
            raise SourceError(f"gap in seq: expected {seq}, found {event.seq}", line)
        yield event, len(text)


def _checked_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """The number and the text of each line that is not blank. An unfinished last line is left out."""
    number = last_full = 0
    with read_errors(lambda: number + 1):
        try:
            for text in split_lines(_pieces(path), MAX_EVENT_BYTES + len(b"\r\n")):
                number += 1  # `enumerate` would keep each line in memory beside its stripped copy.
                finished, text = text.endswith(b"\n"), text.removeprefix(codecs.BOM_UTF8).strip()
                if text:
                    last_full, text = number, replace_lone_surrogates(text)
                    with errors_at(number):
                        if not _check(text, finished=finished):
                            return
                    yield number, text
                elif number - last_full > _MAX_BLANK_LINES:
                    raise SourceError(f"more than {_MAX_BLANK_LINES} lines in a row are blank", number)
        except BadFrame as fault:
            raise SourceError(f"bad frame: {fault}", number + 1) from None


def _check(text: bytes, *, finished: bool) -> bool:
    """False for a line that was cut short."""
    try:
        row = decode_within_limits(text, "the line")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if finished or isinstance(error, msgspec.ValidationError):
            raise ValueError(f"not a line of UTF-8 JSON: {error}") from None
        return False
    if not isinstance(row, dict):
        raise ValueError("not a JSON object")
    check_values(row, text)
    return True


def _pieces(path: Path) -> Iterator[bytes]:
    """A file from a data folder is read as a stored log, so that a half-written commit at its end is left out."""
    with path.open("rb") as file:
        frames = Frames(file, os.fstat(file.fileno()).st_size)
        yield from _stored_text(frames) if _is_stored_log(frames) else JsonLines(path).pieces()


def _is_stored_log(frames: Frames) -> bool:
    """A stored log has a frame for its header alone. Plain text has none, nor has an export that someone compressed."""
    with suppress(BadFrame):
        return b"\n" not in next(frames.text(0, frames.end_of(0)), b"").strip()
    return False


def _stored_text(frames: Frames) -> Iterator[bytes]:
    start = 0
    while start < frames.size:
        try:
            end = frames.end_of(start)
            if not (whole := frames.whole(start, end)):
                deque(frames.text(start, end), maxlen=0)  # Nothing of a frame is used until its checksum holds.
        except BadFrame as fault:
            if frames.is_torn(start, fault):
                return
            raise
        piece = b"\n"
        for piece in [whole[1]] if whole else frames.text(start, end):
            yield piece
        if not piece.endswith(b"\n"):
            yield b"\n"
        start = end
