"""Reads JSON Lines, one line at a time."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from io import BytesIO
from typing import Any
from zlib import crc32

import msgspec
import orjson

from gateway.formats.errors import TOO_DEEP, CannotResume, SourceError
from persistence.files.reader import MAX_LINE

Json = dict[str, Any]
Place = Sequence[int]  # A line's offset in the file, its number, its row, and a checksum of it.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LARGE_LINE = 8 * 2**20
_LAST_BYTES, _BOOKMARK_BYTES = 16 * 1024, 32 * 1024
_LINE_FEED = ord("\n")
_SURROGATE = re.compile(rb"\\u[dD]")
# Escaped backslashes and whole surrogate pairs are matched too, so that neither is mistaken for half a pair.
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class Lines:
    """The objects in some pieces of text, with their line numbers. A bad line is reported, and costs only itself."""

    def __init__(
        self,
        pieces: Iterator[bytes],
        start: Place | None,
        file_size: int,
        on_bad: Callable[[int, str], None],
        on_cut: Callable[[int], None],
    ) -> None:
        self._offset, number, row = start[:3] if start else (0, 1, 1)
        self._checksum = start[3] if start else None
        self.number = number - 1
        self.row = row - 1  # This counts bad lines but no blank ones, so it can be part of an id.
        self._line = b""
        self._last_stretch, self._next_bookmark = file_size - _LAST_BYTES, 0
        self._objects = self._read(pieces, on_bad, on_cut)

    def __iter__(self) -> Iterator[tuple[int, Json]]:
        return self._objects

    def __next__(self) -> tuple[int, Json]:
        return next(self._objects)

    @property
    def place(self) -> Place:
        """Where to start, in order to read the last line again."""
        return [self._offset, self.number, self.row, crc32(self._line.rstrip())]

    def is_bookmark_due(self) -> bool:
        """Only a reading's last bookmark is used, so those far from the file's end can be few. True counts as one."""
        if self._offset < min(self._last_stretch, self._next_bookmark):
            return False
        self._next_bookmark = self._offset + _BOOKMARK_BYTES
        return True

    def _read(
        self, pieces: Iterator[bytes], on_bad: Callable[[int, str], None], on_cut: Callable[[int], None]
    ) -> Iterator[tuple[int, Json]]:
        for line in split_lines(pieces, MAX_LINE):
            self._offset += len(self._line)
            self._line = line
            self.number += 1
            if self._checksum is not None:
                if self._checksum != crc32(line.rstrip()):
                    raise CannotResume
                self._checksum = None
            if isinstance(value := parse_line(line), dict):
                self.row += 1
                yield self.number, value
            elif line.removeprefix(codecs.BOM_UTF8).strip():
                self.row += 1
                if line.endswith(b"\n"):
                    on_bad(self.number, value)
                else:
                    on_cut(self.number)


def parse_line(line: bytes) -> Json | str:
    """The line's object, or else what is wrong with it."""
    try:
        value = orjson.loads(line) if len(line) <= _LARGE_LINE else _parse_large(line)
    except orjson.JSONDecodeError:
        try:
            value = orjson.loads(replace_lone_surrogates(line.removeprefix(codecs.BOM_UTF8)))
        except orjson.JSONDecodeError as error:
            return TOO_DEEP if "depth" in error.msg else f"not a line of UTF-8 JSON: {error.msg}"
    return value if isinstance(value, dict) else "not a JSON object"


def string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def time_of(*rows: Json) -> int | None:
    """The first usable `timestamp`, in milliseconds. One with no zone is UTC, so that every machine reads it alike."""
    for row in rows:
        try:
            moment = datetime.fromisoformat(row["timestamp"])
        except (KeyError, TypeError, ValueError):
            continue
        seconds = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds()
        return round(seconds * 1000) if seconds > 0 else 0
    return None


def _parse_large(line: bytes) -> object:
    """orjson would reserve over ten times its length, so that is the last resort."""
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        return msgspec.json.decode(line)
    return orjson.loads(line)


def replace_lone_surrogates(text: bytes) -> bytes:
    """A JavaScript program that cuts text short can write half of a surrogate pair, which UTF-8 cannot hold."""
    if not _SURROGATE.search(text):  # This search is many times faster than the substitution.
        return text
    return _ESCAPE.sub(lambda match: match[1] or rb"\ufffd", text)


def holds_any(pieces: Iterable[bytes], *texts: bytes) -> bool:
    """Whether one of these texts is anywhere in the pieces, or across two of them."""
    end, overlap = b"", max(map(len, texts))
    for piece in pieces:
        piece = end + piece
        if any(text in piece for text in texts):
            return True
        end = piece[-overlap:]
    return False


def split_lines(pieces: Iterator[bytes], longest: int) -> Iterator[bytes]:
    """Each line with its line feed, and then whatever follows the last one."""
    # One large block goes back to the system when it is freed. A list of pieces would stay with each thread that ran.
    start, number = bytearray(), 1

    def take() -> bytes:
        line = bytes(start)
        start.clear()
        return line

    for piece in pieces:
        for part in BytesIO(piece):
            if not start and part[-1] == _LINE_FEED:
                number += 1
                yield part
                continue
            start += part
            if len(start) > longest:
                start.clear()  # Otherwise the error's traceback would keep the whole line in memory.
                raise SourceError(f"the line is longer than {longest >> 20} MiB", number)
            if part.endswith(b"\n"):
                number += 1
                yield take()
    yield take()
