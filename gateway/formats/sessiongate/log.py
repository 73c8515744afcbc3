"""The `events` export: a session's whole log, with one event on each line."""

import codecs
import os
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import replace_lone_surrogates, split_lines
from gateway.formats.sessiongate.checks import decode_within_limits, errors_at
from gateway.formats.sessiongate.pieces import Piece, pieces_of
from gateway.formats.source_file import SourceFile, read_errors
from gateway.formats.uploads import Uploads
from gateway.sessions.attachments import Attachments
from gateway.sessions.snapshot import Snapshot
from persistence.frames import BadFrame, Frames
from persistence.schema.attachments import digests_in, refuse_detached
from persistence.schema.events import Event, decode_event, encode_lines
from persistence.schema.header import VERSION, Header, decode_header
from persistence.schema.limits import check_values
from persistence.schema.lines import VERSION_2
from persistence.schema.sizes import MAX_EVENT_BYTES

_MAX_BLANK_LINES = 100  # in a row. Billions of them would compress to almost nothing, and take hours to skip.
# An export has only whole events, whatever the version of its log. A release that does not know a line's type, or a
# block's, refuses the file with a message that says so.
_EXPORT_VERSION = 1
_UPLOAD = "export/upload"  # the type of a line that holds a piece of an upload, and is not an event of the session
_FROM_A_FOLDER = "a data folder's log must be imported from that folder with `sessiongate import`, or be exported"


async def write_log(snapshot: Snapshot) -> AsyncIterator[bytes]:
    count = 0

    async def counted() -> AsyncIterator[list[bytes]]:
        nonlocal count
        async for lines in snapshot.events():
            count += len(lines)
            yield lines

    async for text in write_lines(snapshot.header, counted(), snapshot.attachments):
        yield text
    if snapshot.damage:
        time, data = snapshot.summary.updated_at, {"cause": snapshot.damage}
        yield encode_lines([Event(type="x-export-damage", seq=count, time=time, data=data, ignorable=True)])


async def write_lines(
    header: Header, pages: AsyncIterator[list[bytes]], attachments: Attachments
) -> AsyncIterator[bytes]:
    """An upload comes before the events that name it, so that a file which was cut short has no link that fails."""
    # Only the logId tells this file from another tool's log, so it is written even if the stored header has none.
    yield header.replace(version=_EXPORT_VERSION, log_id=header.identity).line()
    uploads, seq = Uploads(attachments), 0
    async for lines in pages:
        text = b"\n".join([*lines, b""])
        async for piece in pieces_of(uploads, digests_in(text)):
            yield encode_lines([Event(type=_UPLOAD, seq=seq, time=header.created_at, data=piece)])
        yield text
        seq += len(lines)


def read_header(path: Path) -> Header:
    line, text, _ = next(_checked_lines(path), (1, b"", None))
    with errors_at(line):
        header = decode_header(text)
    if header.version > VERSION:
        raise SourceError(f"the export has format version {header.version}, which needs a newer release", line)
    return header.replace(version=VERSION)


def read_log(path: Path) -> Iterator[tuple[Event, int]]:
    """Each event, with the length of its line."""
    lines = _checked_lines(path)
    next(lines)
    for seq, (line, text, _) in enumerate(line for line in lines if not line.piece):
        with errors_at(line):
            event = decode_event(text)
        with errors_at(line, suffix=f"; {_FROM_A_FOLDER}"):
            refuse_detached(event.data)
        if event.seq != seq:
            raise SourceError(f"gap in seq: expected {seq}, found {event.seq}", line)
        yield event, len(text)


def read_log_uploads(path: Path) -> Iterator[tuple[Piece | None, int]]:
    """The piece of an upload in each line, if it has one, with the length of that line."""
    for line in _checked_lines(path, only_with=_UPLOAD.encode()):
        yield line.piece, len(line.text)


class _Line(NamedTuple):
    number: int
    text: bytes
    piece: Piece | None = None


def _checked_lines(path: Path, only_with: bytes = b"") -> Iterator[_Line]:
    """Each line that is not blank, of which those without some text are not checked. An unfinished one is left out."""
    number = last_full = 0
    with read_errors(lambda: number + 1):
        try:
            for text in split_lines(_pieces(path), MAX_EVENT_BYTES + len(b"\r\n")):
                number += 1  # `enumerate` would keep each line in memory beside its stripped copy.
                finished, text = text.endswith(b"\n"), text.removeprefix(codecs.BOM_UTF8).strip()
                if text:
                    last_full, text = number, replace_lone_surrogates(text)
                    with errors_at(number):
                        line = _check(number, text, finished=finished) if only_with in text else _Line(number, text)
                    if not line:
                        return
                    yield line
                elif number - last_full > _MAX_BLANK_LINES:
                    raise SourceError(f"more than {_MAX_BLANK_LINES} lines in a row are blank", number)
        except BadFrame as fault:
            raise SourceError(f"bad frame: {fault}", number + 1) from None


def _check(number: int, text: bytes, *, finished: bool) -> _Line | None:
    """None for a line that was cut short."""
    try:
        row = decode_within_limits(text, "the line")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if finished or isinstance(error, msgspec.ValidationError):
            raise ValueError(f"not a line of UTF-8 JSON: {error}") from None
        return None
    if not isinstance(row, dict):
        raise ValueError("not a JSON object")
    if str(row.get("type")).startswith(VERSION_2):
        raise ValueError(f"the line is in a stored form, which may refer to other lines; {_FROM_A_FOLDER}")
    check_values(row, text)
    return _Line(number, text, msgspec.convert(row.get("data"), Piece) if row.get("type") == _UPLOAD else None)


def _pieces(path: Path) -> Iterator[bytes]:
    """A file from a data folder is read as a stored log, so that a half-written commit at its end is left out."""
    with path.open("rb") as file:
        frames = Frames(file, os.fstat(file.fileno()).st_size)
        yield from stored_text(frames) if is_stored_log(frames) else SourceFile(path).pieces()


def is_stored_log(frames: Frames) -> bool:
    """A stored log has a frame for its header alone. Plain text has none, nor has an export that someone compressed."""
    with suppress(BadFrame):
        return b"\n" not in next(frames.text(0, frames.end_of(0)), b"").strip()
    return False


def stored_text(frames: Frames, start: int = 0) -> Iterator[bytes]:
    """The lines as they are stored. `LogReader` would decode them before their size could be checked."""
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
