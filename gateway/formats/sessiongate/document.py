"""Telling an export by its first bytes, and reading it with the checks that any write gets. Everything here blocks."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import zstandard
from msgspec import Meta

from gateway.formats.json_lines import JsonLines, split_lines
from gateway.formats.steps import Json, SourceError
from persistence.errors import Damaged, SessionError, Unreadable
from persistence.reader import MAX_LINE, LogReader
from persistence.schema.events import Event, decode_event, encode
from persistence.schema.header import VERSION, Header, decode_header
from persistence.schema.limits import check_values
from persistence.schema.messages import Message
from persistence.schema.shapes import Id, Object, Time, Title

_FIRST_BYTES = 64 * 1024
# With its keys sorted, a document has `damage` first.
_DOCUMENT = re.compile(rb'\{\s*(?:"damage"\s*:\s*\{.*?\}\s*,\s*)?"format"\s*:\s*"sessiongate"', re.DOTALL)
_MAX_VERSION = 1_000_000  # Each version costs an event, so a mistyped one must not fill the disk.


class Described(msgspec.Struct, rename="camel"):
    """What an import takes from a summary."""

    session_id: Id
    created_at: Time
    updated_at: Time
    blank: bool = False
    title: Title | None = None
    cwd: str | None = None
    parent_session_id: Id | None = None
    pinned: bool = False
    archived: bool = False
    tags: list[str] = []
    meta: Object = {}


class Head(msgspec.Struct, rename="camel"):
    version: Literal[1]
    session: Described
    messages: list[Any]  # Empty when they follow on lines of their own.
    title_is_set: bool = True


class Versioned(msgspec.Struct):
    message: Message
    version: Annotated[int, Meta(ge=1, le=_MAX_VERSION)]


def format_of(path: Path) -> Literal["events", "json"] | None:
    try:
        with path.open("rb") as file:
            packed = file.peek(4).startswith(zstandard.FRAME_HEADER)
            start = (zstandard.ZstdDecompressor().stream_reader(file) if packed else file).read(_FIRST_BYTES)
        start = start.removeprefix(codecs.BOM_UTF8).lstrip()
        if _DOCUMENT.match(start) and not packed:
            return "json"
        first = msgspec.json.decode(start.partition(b"\n")[0], type=Object)
    except (OSError, zstandard.ZstdError, msgspec.DecodeError, ValueError, RecursionError):
        return None
    # DeepSeek Harness logs begin in the same way, but have no logId.
    return "events" if first.get("type") == "session" and "logId" in first else None


def read_header(path: Path) -> Header:
    line, first = next(_rows(path), (1, {}))
    with _at(line):
        header = decode_header(encode(first))
    if header.version > VERSION:
        raise SourceError(f"the export has format version {header.version}, which needs a newer release", line)
    return header


def read_log(path: Path) -> Iterator[Event]:
    rows = _rows(path)
    next(rows)
    for seq, (line, row) in enumerate(rows):
        with _at(line):
            event = decode_event(_checked(row))
        if event.seq != seq:
            raise SourceError(f"gap in seq: expected {seq}, found {event.seq}", line)
        yield event


def read_document(path: Path) -> tuple[Head, Iterator[Versioned]]:
    """A line at a time if it is laid out as it was written, and else whole."""
    lines = _lines(path)
    number, first = next(lines)
    streams = first.endswith(b'"messages":[')
    second = next(lines, (number, b""))
    streams = streams and (second[1].startswith(b"]") or second[1].endswith((b"}", b"},")))
    text = first + b"]}" if streams else path.read_bytes().removeprefix(codecs.BOM_UTF8)
    with _at(number if streams else None, text):
        head = msgspec.json.decode(text, type=Head)
        _checked({"data": {"meta": head.session.meta}})
    whole = ((None, item) for item in head.messages)
    return head, _messages(_listed(chain([second], lines)) if streams else whole)


def _listed(lines: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, Any]]:
    number = 0
    for number, text in lines:
        with _at(number):
            if text.startswith(b"]"):
                msgspec.json.decode(b'{"messages":[' + text + b"".join(rest for _, rest in lines))
                return
            item = msgspec.json.decode(text.removesuffix(b",")) if text else None
        if text:
            yield number, item
    raise SourceError("the document ends before its list of messages does; export it again", number)


def _messages(items: Iterator[tuple[int | None, Any]]) -> Iterator[Versioned]:
    seen: set[str] = set()
    for count, (line, item) in enumerate(items, 1):
        try:
            with _at(line):
                _checked({"data": item})
                versioned = msgspec.convert(item, Versioned)
            if versioned.message.id in seen:
                raise SourceError(f"the id {versioned.message.id!r} is there twice")
        except SourceError as error:
            raise SourceError(f"message {count}: {error}", line) from None
        seen.add(versioned.message.id)
        yield versioned


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    for number, raw in enumerate(split_lines(JsonLines(path).pieces()), 1):
        if text := raw.removeprefix(codecs.BOM_UTF8).strip():
            yield number, text


def _rows(path: Path) -> Iterator[tuple[int, Json]]:
    """A log is read by a log's rules, so that a torn commit at its end is left out whole."""
    with LogReader(path) as log:
        try:
            header = log.header()[0]
        except Damaged:  # Plain text, or an export that someone compressed.
            yield from JsonLines(path)
            return
        line = 1
        yield line, msgspec.to_builtins(header)
        try:
            for line, event in enumerate(chain.from_iterable(batch.events for batch in log.batches()), 2):
                yield line, msgspec.to_builtins(event)
        except Unreadable as error:
            raise SourceError(str(error), line + 1) from None


def _checked(event: Json) -> bytes:
    text = encode(event)
    check_values(event, text)
    if len(text) >= MAX_LINE - 1024:  # The rest is room for the fields of an event around a message.
        raise ValueError("it is longer than any event that a log can hold")
    return text


@contextmanager
def _at(line: int | None, text: bytes = b"") -> Iterator[None]:
    """Names the line of a fault. In a whole document, that is found from the byte that the parser names."""
    try:
        yield
    except (SessionError, msgspec.DecodeError, ValueError, RecursionError) as error:
        if line is None and (byte := re.search(r"\(byte (\d+)\)$", str(error))):
            line = text.count(b"\n", 0, int(byte[1])) + 1
        raise SourceError(str(error), line) from None
