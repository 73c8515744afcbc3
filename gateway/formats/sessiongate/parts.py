"""Cutting a `json` export into the items of its lists without parsing it, so that any size and layout can be read."""

import codecs
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple

from gateway.formats.errors import SourceError
from gateway.formats.source_file import SourceFile, read_errors
from persistence.schema.sizes import MAX_EVENT_BYTES

_BRACKET = re.compile(rb"[][{}]")
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff"), bytes(set(range(256)) - set(b"[{]}"))
_OPENS_LIST = re.compile(rb'"(messages|uploads)"\s*:\s*\[\Z')
_KEY_BYTES = 200  # The key of a list is looked for this far before its bracket.
_IN_LIST = 2  # This is the depth inside the document and one of its lists.


class Part(NamedTuple):
    line: int  # on which the text begins
    text: bytes
    is_item: bool


def parts_of(path: Path, key: Literal["messages", "uploads"] = "messages") -> Iterator[Part]:
    """The text through the `[` of one list, then each item with the comma before it, and then the rest.

    The items of the other list are left out.
    """
    held, line, depth = bytearray(), 1, 0
    found: set[str] = set()
    inside, item_start = None, 0

    def take(is_item: bool) -> Part:
        nonlocal line
        part = Part(line, bytes(held).removeprefix(codecs.BOM_UTF8), is_item)
        line += held.count(b"\n")
        held.clear()
        return part

    with read_errors():
        for piece, outline in outlined(SourceFile(path).pieces()):
            start, steps = 0, array("b", outline.translate(*_AS_STEPS))
            if min(accumulate(steps, initial=depth)) > _IN_LIST:
                depth, outline = depth + sum(steps), b""  # No part ends in this piece, so its brackets are skipped.
            for bracket in _BRACKET.finditer(outline):
                opens = bracket[0] in b"[{"
                depth += 1 if opens else -1
                if depth < _IN_LIST:
                    inside = None
                elif depth == _IN_LIST:
                    held += piece[start : (start := bracket.end())]
                    if inside == key:
                        yield take(is_item=True)
                    elif inside:
                        line += held.count(b"\n", item_start)
                        del held[item_start:]
                    elif opens and (name := _list_opened_by(held)) and name not in found:
                        found.add(inside := name)
                        item_start = len(held)
                        if inside == key:
                            yield take(is_item=False)
            held += piece[start:]
            if len(held) > MAX_EVENT_BYTES:
                held.clear()  # Otherwise the error's traceback would keep it all in memory.
                raise SourceError(f"a part of the document is longer than {MAX_EVENT_BYTES >> 20} MiB", line)
    if inside:
        rest = take(is_item=True)
        raise SourceError(f"the document ends before its list of {inside} does; export it again", first_line(rest))
    yield take(is_item=False)


def _list_opened_by(text: bytearray) -> str | None:
    return found[1].decode() if (found := _OPENS_LIST.search(text[-_KEY_BYTES:])) else None


def outlined(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each piece of a JSON text, with a copy in which the inside of every string is zeros."""
    in_string = escaped = False
    for piece in filter(None, pieces):
        plain = (b"_" + piece[1:] if escaped else piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        parts = plain.split(b'"')
        strings = slice(0 if in_string else 1, None, 2)
        parts[strings] = map(bytes, map(len, parts[strings]))
        in_string, escaped = in_string ^ (len(parts) % 2 == 0), plain.endswith(b"\\")
        yield piece, b'"'.join(parts)


def first_line(part: Part) -> int:
    """The line on which a message begins, after the comma and the space before it."""
    begins = re.search(rb"[^\s,]", part.text)
    return part.line + part.text.count(b"\n", 0, begins.start() if begins else 0)
