"""Reads a JSON Lines file, plain or Zstandard, one line at a time."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
import orjson
import zstandard

from gateway.formats.errors import SourceError
from persistence.files.reader import MAX_LINE

Json = dict[str, Any]

_LARGE_LINE = 8 * 2**20
_READ_BYTES = 256 * 1024
_SURROGATE = re.compile(rb"\\u[dD]")
# Escaped backslashes and whole surrogate pairs are matched too, so that neither is mistaken for half a pair.
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class JsonLines:
    """The objects of a file, with their line numbers. Each iteration reads the file anew."""

    def __init__(self, path: Path, on_read: Callable[[int], None] | None = None) -> None:
        self.path = path
        self.last_line: int | None = None  # The number of the line that was yielded last.
        self._on_read = on_read  # Called with the position in the file, to show progress.
        self.cut_line: int | None = None  # The number of the last line, if its writer has not finished it.

    def __iter__(self) -> Iterator[tuple[int, Json]]:
        for number, line, finished in self._raw_lines():
            try:
                value = _parse_line(line)
            except orjson.JSONDecodeError as error:
                if finished:
                    raise SourceError(f"not a line of UTF-8 JSON: {error.msg}", number) from None
                self.cut_line = number
                return
            if not isinstance(value, dict):
                raise SourceError("not a JSON object", number)
            self.last_line = number
            yield number, value

    def _raw_lines(self) -> Iterator[tuple[int, bytes, bool]]:
        """The number and the text of each line that is not blank, and whether a line feed ends it."""
        number = 0
        with read_errors(lambda: number + 1):
            for number, raw in enumerate(split_lines(self.pieces(), MAX_LINE), 1):
                if line := raw.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line, raw.endswith(b"\n")

    def pieces(self) -> Iterator[bytes]:
        """The file's content, decompressed."""
        with self.path.open("rb") as file:
            read = file.read1
            if file.peek(4).startswith(zstandard.FRAME_HEADER):
                # read1 stops at each frame's end, so damage in one frame does not cost the frames before it.
                read = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read1
            while piece := read(_READ_BYTES):
                if self._on_read:
                    self._on_read(file.tell())
                yield piece


@contextmanager
def read_errors(line: Callable[[], int | None] = lambda: None) -> Iterator[None]:
    """Turn the errors of reading a file into SourceError. `line` returns the number of the line that was being read."""
    try:
        yield
    except zstandard.ZstdError as error:
        raise SourceError(f"the compressed data is damaged: {error}", line()) from None
    except OSError as error:
        raise SourceError(error.strerror or str(error)) from None


def time_of(*rows: Json) -> int | None:
    """The first usable `timestamp`, in milliseconds. One with no zone is UTC, so that every machine reads it alike."""
    for row in rows:
        with suppress(KeyError, TypeError, ValueError):
            moment = datetime.fromisoformat(row["timestamp"])
            return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))
    return None


def _parse_line(line: bytes) -> object:
    if len(line) > _LARGE_LINE:  # orjson would reserve over ten times its length.
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            return msgspec.json.decode(line)
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return orjson.loads(replace_lone_surrogates(line))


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
            start += part
            if len(start) > longest:
                start.clear()  # Otherwise the error's traceback would keep the whole line in memory.
                raise SourceError(f"the line is longer than {longest >> 20} MiB", number)
            if part.endswith(b"\n"):
                number += 1
                yield take()
    yield take()
