"""The `json` export: one document with a session's summary and its current messages.

It is read with msgspec and not with ijson, which is several times slower and which some inputs can crash.
"""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import holds_any
from gateway.formats.sessiongate.checks import check_data, decode_within_limits, errors_at
from gateway.formats.sessiongate.parts import Part, first_line, parts_of
from gateway.formats.sessiongate.pieces import Piece, pieces_of
from gateway.formats.source_file import SourceFile, read_errors
from gateway.formats.uploads import Uploads
from gateway.sessions.snapshot import Snapshot
from persistence.schema.attachments import digests_in, refuse_detached
from persistence.schema.events import Upsert, encode
from persistence.schema.gaps import Gap
from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT, Id, Object, Positive, Time, Title
from persistence.schema.sizes import ALWAYS_FITS

_PREAMBLE_KEYS = b'"version"', b'"session"', b'"titleIsSet"'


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
    messages: tuple[()]  # They are cut out, and read one at a time.
    title_is_set: bool = True
    seq: Annotated[int, msgspec.Meta(le=MAX_INT)] = -1


class Versioned(msgspec.Struct, rename="camel"):
    message: Message
    version: Positive
    gap_before: Gap | None = None
    annotations: Object = {}


async def write_document(snapshot: Snapshot) -> AsyncIterator[bytes]:
    preamble = {
        "format": "sessiongate",
        "version": 1,
        "session": snapshot.summary,
        "titleIsSet": snapshot.title_is_set,
        "seq": snapshot.seq,
        "messages": [],
    }
    yield (text := encode(preamble).removesuffix(b"]}"))
    separator, digests = b"\n", digests_in(text)
    async for items in snapshot.items():
        if items:
            yield (text := separator + b",\n".join(map(encode, items)))
            separator = b",\n"
            digests |= digests_in(text)
    separator = b'\n],"uploads":[\n'
    async for piece in pieces_of(Uploads(snapshot.attachments), digests):
        yield separator + encode(piece)
        separator = b",\n"
    damage = b',"damage":' + encode({"cause": snapshot.damage}) if snapshot.damage else b""
    gap = b',"gapAtEnd":' + encode(snapshot.gap_at_end) if snapshot.gap_at_end else b""
    yield b"\n]" + gap + damage + b"}\n"


def read_preamble(path: Path) -> Preamble:
    """All that is not a message. If another program has put some of it last, the whole file is read to find it."""
    parts = parts_of(path)
    around = [head := next(parts)]
    if head.text.endswith(b"[") and all(key in head.text for key in _PREAMBLE_KEYS):
        around.append(Part(head.line, b"]}", is_item=False))
    else:
        around += (part for part in parts if not part.is_item)
    with _decoded(around, "the summary") as (fields, text):
        preamble = msgspec.convert(fields, Preamble)
        check_data({"meta": preamble.session.meta}, text)
    return preamble


def read_messages(path: Path) -> Iterator[tuple[Versioned, int]]:
    """Each message, with the length of its text."""
    parts, seen = parts_of(path), set[str]()
    next(parts)
    for count, part in enumerate(parts, 1):
        if not part.is_item:
            with _decoded([part._replace(text=b'{"messages":[' + part.text)], "the end") as (rest, _):
                if rest["messages"]:
                    raise ValueError(f"message {count} is not an object")
            return
        with _decoded([part], "it", f"message {count}: ") as (item, text):
            check_data(item, text)
            versioned = msgspec.convert(item, Versioned)
            refuse_detached(Upsert(versioned.message))
            if versioned.message.id in seen:
                raise ValueError(f"the id {versioned.message.id!r} is there twice")
        seen.add(versioned.message.id)
        yield versioned, len(text)


def read_document_uploads(path: Path) -> Iterator[tuple[Piece, int]]:
    """Each piece of each upload, with the length of its text."""
    with read_errors():  # Most documents have none, and this search is much faster than cutting them up.
        if not holds_any(SourceFile(path).pieces(), b'"uploads"'):
            return
    for part in parts_of(path, "uploads"):
        if part.is_item:
            with _decoded([part], "it", "a piece of an upload: ") as (item, text):
                piece = msgspec.convert(item, Piece)
            yield piece, len(text)


@contextmanager
def _decoded(parts: Sequence[Part], what: str, prefix: str = "") -> Iterator[tuple[Any, bytes]]:
    """The value that the parts make together, and its text. Any error, inside the block too, names a line."""
    text = b"".join(part.text for part in parts).lstrip().removeprefix(b",")
    try:
        with errors_at(None, prefix):
            yield decode_within_limits(text, what), text
    except SourceError as error:
        error.line = _line_of_bad_syntax(parts) or first_line(parts[0])
        raise


def _line_of_bad_syntax(parts: Sequence[Part]) -> int | None:
    """msgspec's errors have no field for the position, so the standard parser is asked for it."""
    first, last = parts[0], parts[-1]
    if len(first.text) + len(last.text) > ALWAYS_FITS:
        return None
    text = b"".join(part.text for part in parts)
    try:
        json.loads(text.replace(b",", b" ", 1) if text.lstrip().startswith(b",") else text)
    except json.JSONDecodeError as error:
        breaks = first.text.count(b"\n")
        return first.line + error.lineno - 1 if error.lineno <= breaks + 1 else last.line + error.lineno - 1 - breaks
    except (ValueError, RecursionError):
        pass
    return None
