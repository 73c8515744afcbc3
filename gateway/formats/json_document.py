"""Reads the messages of one large JSON document with ijson, one at a time, so that its size does not matter."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import ijson
import orjson

from gateway.formats.errors import TOO_DEEP, SourceError
from gateway.formats.json_lines import Json, replace_lone_surrogates
from gateway.formats.source_file import SourceFile, read_errors

# The bytes that an escape, a number or a byte order mark can hold. `_clean` has to see each of those whole.
_UNSPLITTABLE = b"\\u0123456789abcdefABCDEF" + codecs.BOM_UTF8
_LONG_NUMBER = re.compile(rb"(?<![0-9])([0-9]{400})([0-9])")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class _BadJson(SourceError):
    def __init__(self, cause: object, line: int) -> None:
        # ijson's message goes on for two more lines, which quote the file. If that is not UTF-8, the message is bytes.
        cause = cause.args[0] if isinstance(cause, ijson.JSONError) else cause
        text = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        super().__init__("not UTF-8 JSON: " + text.partition("\n")[0], line)


class JsonDocument:
    """The items of `[...]` or of `{"messages": [...]}`, with their line numbers. It can be read only once."""

    def __init__(self, file: SourceFile) -> None:
        self.fields: Json = {}  # What the object holds before "messages".
        self._file = file
        self._line = 1
        self._in_object = False
        self._unparsed_bytes = 0  # How much ijson has been fed since its last event.
        self._events = self._parse()

    def find_list(self) -> bool:
        """Go to the first item. Returns False if the file's first value holds no list of messages."""
        with suppress(EOFError):
            kind, _ = self._next_if_valid()
            self._in_object = kind == "start_map"
            while self._in_object and (event := self._next_if_valid())[0] == "map_key":
                if event[1] == "messages":
                    return self._next_if_valid()[0] == "start_array"
                self.fields[event[1]] = self._value()
            return kind == "start_array"
        return False

    def __iter__(self) -> Iterator[tuple[int, object]]:
        line = None
        try:
            while (event := next(self._events))[0] != "end_array":
                line = self._line
                yield line, self._value(event)
                line = None
            while self._in_object and next(self._events)[0] == "map_key":
                self._value()
        except EOFError:
            self._file.cut_line = line or self._line
            return
        with suppress(EOFError):  # The file should end here. Anything else, valid or not, is an error.
            self._next_if_valid()
            raise SourceError("more follows the list of messages; give each conversation a file of its own", self._line)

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

    def _parse(self) -> Iterator[tuple[str, Any]]:
        """Yields ijson's events, then raises EOFError. ijson reports no positions, so it is fed a line at a time."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        try:
            for chunk in self._chunks():
                for text in chunk.splitlines(keepends=True):
                    try:
                        parser.send(text)
                    except (ijson.JSONError, ValueError, ArithmeticError) as error:
                        yield from events
                        raise _BadJson(error, self._line) from None
                    if events:
                        self._unparsed_bytes = 0
                        yield from events
                        events.clear()
                    self._line += text.endswith(b"\n")
            raise EOFError
        finally:
            with suppress(ijson.JSONError, ValueError, ArithmeticError):
                parser.close()

    def _chunks(self) -> Iterator[bytes]:
        """The file's content, cleaned. ijson scans an unfinished string again for each chunk, so they grow with it."""
        waiting, mark = bytearray(), codecs.BOM_UTF8
        with read_errors():
            for piece in self._file.pieces():
                waiting += piece
                head = len(piece.rstrip(_UNSPLITTABLE))
                if head and (end := len(waiting) - len(piece) + head) > self._unparsed_bytes:
                    self._unparsed_bytes += end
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
