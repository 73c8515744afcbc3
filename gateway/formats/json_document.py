"""Reads the messages of a JSON document one at a time, so that its size does not matter."""

import codecs
import json
import re
from collections.abc import Iterator

import orjson

from gateway.formats.json_lines import JsonLines, parse_json, read_errors
from gateway.formats.steps import TOO_DEEP, Json, SourceError

_SPACE = re.compile(r"[ \t\r\n]*")
_LOOKAHEAD = 16  # A token that the end of the buffer cuts, such as `fals` or `1e`, starts nearer to it than this.
_DECODER = json.JSONDecoder(parse_int=str)  # It only finds where a value ends, and int() refuses a long number.


class _Cut(Exception):
    """The file ends inside the document."""


class JsonList:
    """The items of `[...]` or of `{"messages": [...]}`, with their line numbers. It can be read once."""

    def __init__(self, file: JsonLines) -> None:
        self.fields: Json = {}  # What the object holds before "messages".
        self._file = file
        self._pieces = codecs.iterdecode(_checked(file.pieces()), "utf-8-sig", "surrogateescape")
        self._text, self._at, self._line = "", 0, 1
        self._wrapped = False

    def open(self) -> bool:
        """Go to the first item. False if the file's first value holds no such list."""
        try:
            self._wrapped = self._take("{")
            while self._wrapped and self._next() == '"':
                key = str(self._value())
                self._expect(":")
                if key == "messages":
                    return self._take("[")
                self.fields[key] = self._value()
                self._take(",")
            return not self._wrapped and self._take("[")
        except _Cut:
            return False

    def __iter__(self) -> Iterator[tuple[int, object]]:
        try:
            more = not self._take("]")
            while more:
                self._next()
                yield self._line, self._value()
                if more := not self._take("]"):
                    self._expect(",")
            while self._wrapped and not self._take("}"):
                self._expect(",")
                self._value()
                self._expect(":")
                self._value()
        except _Cut:
            self._file.cut_line = self._line
            return
        try:
            self._next()
        except _Cut:
            return
        raise SourceError("more follows the list of messages; give each conversation a file of its own", self._line)

    def _next(self) -> str:
        """The next character that is not white space."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._advance(space.end())
            if self._at < len(self._text):
                return self._text[self._at]
            if not self._fill():
                raise _Cut

    def _take(self, mark: str) -> bool:
        if found := self._next() == mark:
            self._at += 1
        return found

    def _expect(self, mark: str) -> None:
        if not self._take(mark):
            raise SourceError(f"not UTF-8 JSON: expected {mark!r}", self._line)

    def _value(self) -> object:
        self._next()
        try:
            end = self._end_of_value()
            # Parsed again, so that bad bytes and half an emoji fare as they do in a line of JSON.
            value = parse_json(self._text[self._at : end].encode(errors="surrogateescape"))
        except orjson.JSONDecodeError as error:
            raise SourceError(f"not UTF-8 JSON: {error.msg}", self._line + error.lineno - 1) from None
        self._advance(end)
        return value

    def _end_of_value(self) -> int:
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
            except RecursionError:
                raise SourceError(TOO_DEEP, self._line) from None
            except json.JSONDecodeError as error:
                if error.msg.startswith("Unterminated") or error.pos + _LOOKAHEAD > len(self._text):
                    if self._fill():
                        continue
                    if not self._text[error.pos :].rstrip().endswith(("]", "}")) or "Unterminated" in error.msg:
                        raise _Cut from None
                self._advance(error.pos)
                raise SourceError(f"not UTF-8 JSON: {error.msg}", self._line) from None
            if end + _LOOKAHEAD <= len(self._text) or not self._fill():
                return end

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        """Double what is unread, so that a long value is not scanned once for each piece. False at the end."""
        wanted, more = len(self._text) - self._at, []
        for piece in self._pieces:
            more.append(piece)
            if (wanted := wanted - len(piece)) < 0:
                break
        if more:
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return bool(more)


def _checked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    with read_errors(lambda: None):
        yield from pieces
