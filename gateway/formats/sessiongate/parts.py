"""Cutting a `json` export into its messages without parsing it, so that any size and layout can be read."""

import codecs
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import JsonLines, read_errors
from persistence.schema.sizes import MAX_EVENT_BYTES

_BRACKET = re.compile(rb"[][{}]")
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff"), bytes(set(range(256)) - set(b"[{]}"))
_OPENS_MESSAGES = re.compile(rb'"messages"\s*:\s*\[\Z')
_KEY_BYTES = 200  # The key of a list is looked for this far before its bracket.
_IN_MESSAGES = 2  # This is the depth inside the document and its list of messages.


class Part(NamedTuple):
    line: int  # on which the text begins
    text: bytes
    is_message: bool


def parts_of(path: Path) -> Iterator[Part]:
    """The text through the `[` of the messages, then each message with the comma before it, and then the rest."""
    held, line, depth = bytearray(), 1, 0
    found = in_messages = False

    def take(is_message: bool) -> Part:
        nonlocal line
        part = Part(line, bytes(held).removeprefix(codecs.BOM_UTF8), is_message)
        line += held.count(b"\n")
        held.clear()
        return part

    with read_errors():
        for piece, outline in outlined(JsonLines(path).pieces()):
            start, steps = 0, array("b", outline.translate(*_AS_STEPS))
            if min(accumulate(steps, initial=depth)) > _IN_MESSAGES:
                depth, outline = depth + sum(steps), b""  # No part ends in this piece, so its brackets are skipped.
            for bracket in _BRACKET.finditer(outline):
                opens = bracket[0] in b"[{"
                depth += 1 if opens else -1
                if depth < _IN_MESSAGES:
                    in_messages = False
                elif depth == _IN_MESSAGES:
                    held += piece[start : (start := bracket.end())]
                    if in_messages:
                        yield take(is_message=True)
                    elif opens and not found and _OPENS_MESSAGES.search(held[-_KEY_BYTES:]):
                        found = in_messages = True
                        yield take(is_message=False)
            held += piece[start:]
            if len(held) > MAX_EVENT_BYTES:
                held.clear()  # Otherwise the error's traceback would keep it all in memory.
                raise SourceError(f"a part of the document is longer than {MAX_EVENT_BYTES >> 20} MiB", line)
    if in_messages:
        rest = take(is_message=True)
        raise SourceError("the document ends before its list of messages does; export it again", first_line(rest))
    yield take(is_message=False)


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
