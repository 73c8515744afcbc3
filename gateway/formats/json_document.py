"""Reads the items of one large JSON document with ijson, one at a time, so that its size does not matter."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from io import BytesIO
from itertools import chain
from typing import Any

import ijson
import msgspec
import orjson

from gateway.formats.errors import TOO_DEEP, SourceError
from gateway.formats.json_lines import Json, replace_lone_surrogates
from gateway.formats.source_file import SourceFile, read_errors

# The bytes that an escape, a number, a byte order mark or an indent can hold. Each of those has to be seen whole.
_UNSPLITTABLE = b"\\u0123456789abcdefABCDEF \t" + codecs.BOM_UTF8
_OPENING = re.compile(rb"([ \t]*)\{")
_PARSE_ERRORS = (ijson.JSONError, ValueError, ArithmeticError)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_LONG_NUMBER = re.compile(rb"(?<![0-9])([0-9]{400})([0-9])")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class _BadJson(SourceError):
    def __init__(self, cause: object, line: int | None) -> None:
        # ijson's message goes on for two more lines, which quote the file. If that is not UTF-8, the message is bytes.
        cause = cause.args[0] if isinstance(cause, ijson.JSONError) else cause
        text = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        super().__init__("not UTF-8 JSON: " + text.partition("\n")[0], line)


class JsonDocument:
    """The items of `[...]` or of `{"messages": [...]}`, with their line numbers. It can be read only once."""

    def __init__(self, file: SourceFile) -> None:
        self.fields: Json = {}  # What the object holds beside "messages", as far as it has been read.
        self._file = file
        self._line = 1
        self._in_object = False
        self._text = self._line_start = b""  # What ijson was given last, and the first part of that line.
        self._list_line = self._item_line = 1  # Where the list began, and where its latest item did.
        self._indent: bytes | None = None  # What comes before an item on its line, if items begin lines.
        self._chunks = _Chunks(file.pieces())
        self._texts = self._split()
        self._events = self._parse()

    def find_list(self) -> bool:
        """Go to the first item. Returns False if the file's first value holds no list of messages."""
        with suppress(EOFError):
            kind, _ = self._next_if_valid()
            self._in_object = kind == "start_map"
            while self._in_object and (event := self._next_if_valid())[0] == "map_key":
                if event[1] == "messages":
                    kind, _ = self._next_if_valid()
                    break
                self.fields[event[1]] = self._value()
            self._list_line = self._line
            return kind == "start_array"
        return False

    def __iter__(self) -> Iterator[tuple[int, object]]:
        """If each item begins a line, a bad one is reported and costs only itself. Otherwise it ends the list."""
        while True:
            try:
                yield from self._items()
                return
            except _BadJson as error:
                if self._indent is None:
                    raise
                self._file.skip(error.line or self._line, str(error))
                if not self._skip_to_item():
                    return

    def _items(self) -> Iterator[tuple[int, object]]:
        line = None
        try:
            while (event := next(self._events))[0] != "end_array":
                line = self._item_line = self._line
                if self._indent is None and (opening := _OPENING.match(self._line_start)):
                    self._indent = opening[1] if line > self._list_line else None
                yield line, self._value(event)
                line = None
            while self._in_object and (event := next(self._events))[0] == "map_key":
                self.fields[event[1]] = self._value()
        except EOFError:
            self._file.cut_line = line or self._line
            return
        with suppress(EOFError):  # The file should end here. Anything else, valid or not, is an error.
            self._next_if_valid()
            raise SourceError("more follows the list of messages; give each conversation a file of its own", self._line)

    def _skip_to_item(self) -> bool:
        """Start a new parser at the next line that is indented as the items are. Returns False if there is none."""
        # The error may have been found only at the start of the next item, as when a comma or a brace is missing.
        for text in chain([self._text] if self._line > self._item_line else [], self._texts):
            if text is self._line_start and (opening := _OPENING.match(text)) and opening[1] == self._indent:
                self._item_line = self._line
                self._events = self._parse(b'{"":[' if self._in_object else b"[", text)
                return any(kind == "start_array" for kind, _ in self._events)
        return False

    def _next_if_valid(self) -> tuple[str, Any]:
        """The next event, for the places where bad JSON only means that the file is of another kind."""
        try:
            return next(self._events)
        except _BadJson:
            return "invalid", None

    def _value(self, first: tuple[str, Any] | None = None) -> object:
        line = self._line
        try:
            return self._build(*(first or next(self._events)))
        except RecursionError:
            raise SourceError(TOO_DEEP, line) from None

    def _build(self, kind: str, value: Any) -> object:
        if kind == "start_map":
            value = {}
            while (event := next(self._events))[0] == "map_key":
                value[event[1]] = self._build(*next(self._events))
        elif kind == "start_array":
            value = []
            while (event := next(self._events))[0] != "end_array":
                value.append(self._build(*event))
        elif kind == "number":
            # Ids are digests of values, so a number has to come out exactly as it does from a line of JSON.
            # ijson's own `use_float` would refuse integers from 2**63.
            try:
                return orjson.loads(f"{value:e}" if isinstance(value, Decimal) else str(value))
            except orjson.JSONDecodeError as error:
                raise _BadJson(error.msg, self._line) from None
        return value

    def _parse(self, *first: bytes) -> Iterator[tuple[str, Any]]:
        """Yields ijson's events, then raises EOFError."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        try:
            for text in chain(first, self._texts):
                try:
                    parser.send(text)
                except _PARSE_ERRORS as error:
                    yield from events
                    raise _BadJson(error, self._line) from None
                if events:
                    self._chunks.unparsed_bytes = 0
                    yield from events
                    events.clear()
            raise EOFError
        finally:
            with suppress(*_PARSE_ERRORS):
                parser.close()

    def _split(self) -> Iterator[bytes]:
        """ijson reports no positions, so it is fed a line at a time. A long line comes in parts."""
        for chunk in self._chunks:
            for text in BytesIO(chunk):
                if self._text.endswith(b"\n"):
                    self._line += 1
                    self._line_start = text
                self._text = text
                yield text


def array_items(pieces: Iterable[bytes]) -> Iterator[bytes | None]:
    """The JSON text of each item of an array, or None for one that is nested too deeply.

    This knows no line numbers, but is several times as fast as `JsonDocument`, because ijson builds the items in C.
    """
    items, chunks = ijson.sendable_list(), _Chunks(pieces)
    parser = ijson.items_coro(items, "item")
    try:
        for chunk in filter(None, chunks):
            parser.send(chunk)
            if items:
                chunks.unparsed_bytes = 0
                yield from map(_encoded, items)
                items.clear()
        parser.close()
    except _PARSE_ERRORS as error:
        yield from map(_encoded, items)
        raise _BadJson(error, None) from None
    finally:
        with suppress(*_PARSE_ERRORS):
            parser.close()


def _encoded(value: object) -> bytes | None:
    try:
        return _ENCODER.encode(value)
    except RecursionError:
        return None


class _Chunks:
    """Some pieces of JSON, cleaned. ijson scans an unfinished string again for each chunk, so they grow with it."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self.unparsed_bytes = 0  # How much ijson has been fed since it last gave anything.
        self._pieces = pieces

    def __iter__(self) -> Iterator[bytes]:
        waiting, mark = bytearray(), codecs.BOM_UTF8
        with read_errors():
            for piece in self._pieces:
                waiting += piece
                head = len(piece.rstrip(_UNSPLITTABLE))
                if head and (end := len(waiting) - len(piece) + head) > self.unparsed_bytes:
                    self.unparsed_bytes += end
                    yield _clean(bytes(waiting[:end]).removeprefix(mark))
                    waiting, mark = waiting[end:], b""
        yield _clean(bytes(waiting))


def _clean(chunk: bytes) -> bytes:
    """Rewrite the two things that ijson's C parser gets wrong.

    It turns half a surrogate pair into "?", merges it with the next escape, or fails. And an integer of more than
    4,300 digits crashes the process. So one digit of a long run becomes an escape, which inside a string means the
    same, and outside one ends the number while it is already too large to be accepted.
    """
    if b"0" * 401 in chunk.translate(_DIGITS_AS_ZERO):
        chunk = _LONG_NUMBER.sub(rb"\1\\u003\2", chunk)
    return replace_lone_surrogates(chunk)
