"""The `json` export: one document with a session's summary and its current messages.

It is read with msgspec and not with ijson. The writer puts one message on each line, which msgspec reads several times
faster, and the server should not run a parser that some inputs can crash.
"""

import codecs
import json
from collections.abc import AsyncIterator, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import JsonLines
from gateway.formats.sessiongate.checks import encode_within_limits, errors_at
from gateway.sessions.snapshot import Snapshot
from persistence.schema.events import encode
from persistence.schema.messages import Message
from persistence.schema.shapes import Id, Object, Time, Title

_MAX_VERSION = 1_000_000  # Each version costs an event, so a mistyped one must not fill the disk.


class ExportedSummary(msgspec.Struct, rename="camel"):
    """The fields of a session's summary that an import keeps."""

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


class Preamble(msgspec.Struct, rename="camel"):
    version: Literal[1]
    session: ExportedSummary
    messages: list[Any]  # It is empty when the messages are read a line at a time.
    title_is_set: bool = True


class Versioned(msgspec.Struct):
    message: Message
    version: Annotated[int, Meta(ge=1, le=_MAX_VERSION)]


async def write_document(snapshot: Snapshot) -> AsyncIterator[bytes]:
    preamble = {
        "format": "sessiongate",
        "version": 1,
        "session": snapshot.summary,
        "titleIsSet": snapshot.title_is_set,
        "seq": snapshot.seq,
        "messages": [],
    }
    yield encode(preamble).removesuffix(b"]}")
    separator = b"\n"
    async for items in snapshot.items():
        if items:
            yield separator + b",\n".join(map(encode, items))
            separator = b",\n"
    damage = b',"damage":' + encode({"cause": snapshot.damage}) if snapshot.damage else b""
    yield b"\n]" + damage + b"}\n"


def read_document(path: Path) -> tuple[Preamble, Iterator[Versioned]]:
    """Reads a line at a time if the file is laid out as it was written. A reformatted file is read whole."""
    lines = ((number, text) for number, text, _ in JsonLines(path).raw_lines())
    number, first = next(lines)
    second = next(lines, (number, b""))
    if first.endswith(b'"messages":[') and (second[1].startswith(b"]") or second[1].endswith((b"}", b"},"))):
        return _preamble(first + b"]}", number), _messages(_items_by_line(chain([second], lines)))
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        preamble = _preamble(text, None)
    except SourceError as error:
        error.line = _line_of_bad_syntax(text)
        raise
    return preamble, _messages((None, item) for item in preamble.messages)


def _preamble(text: bytes, line: int | None) -> Preamble:
    with errors_at(line):
        preamble = msgspec.json.decode(text, type=Preamble)
        encode_within_limits({"data": {"meta": preamble.session.meta}})
    return preamble


def _line_of_bad_syntax(text: bytes) -> int | None:
    """msgspec's errors have no field for the position, so the standard parser is asked for it."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return error.lineno if isinstance(error, json.JSONDecodeError) else None
    return None


def _items_by_line(lines: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, Any]]:
    number = 0
    for number, text in lines:
        with errors_at(number):
            if text.startswith(b"]"):
                msgspec.json.decode(b'{"messages":[' + text + b"".join(rest for _, rest in lines))
                return
            item = msgspec.json.decode(text.removesuffix(b","))
        yield number, item
    raise SourceError("the document ends before its list of messages does; export it again", number)


def _messages(items: Iterator[tuple[int | None, Any]]) -> Iterator[Versioned]:
    seen: set[str] = set()
    for count, (line, item) in enumerate(items, 1):
        with errors_at(line, f"message {count}: "):
            encode_within_limits({"data": item})
            versioned = msgspec.convert(item, Versioned)
            if versioned.message.id in seen:
                raise ValueError(f"the id {versioned.message.id!r} is there twice")
        seen.add(versioned.message.id)
        yield versioned
