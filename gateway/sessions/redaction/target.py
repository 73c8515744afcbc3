"""The text to be redacted, and finding it however it is spelt. No I/O."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any

import regex

from persistence.errors import InvalidParams

MARK = "[redacted]"
SHORTEST_BYTES, LONGEST = 4, 8192

# JSON inside a JSON string doubles each backslash. Three levels reach a JSON file that a tool's arguments quote, as it
# stands in a line of a log.
_FIRST_BACKSLASH, _LATER_BACKSLASH = r"(\\{8}|\\{4}|\\{2}|\\)", r"\1"
_ESCAPES = {'"': '"', "/": "/", "\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_LONGEST_SPELLING = 2 * len(r"\\\\\\\u0000")
_CHARACTERS_A_SECOND = 200_000  # Only a text that nearly matches everywhere, such as `aaaab`, is searched so slowly.
_LEAST_SECONDS = 10

Span = tuple[int, int]


class Target:
    """It matches each character as it is, as a JSON escape, or percent-encoded. No error here quotes the text."""

    def __init__(self, text: str) -> None:
        _check(text)
        self.text = text
        self.reach = _LONGEST_SPELLING * len(text)  # No match is longer than this.
        first_backslash = text.find("\\")
        pattern = "".join(_spellings(character, at == first_backslash) for at, character in enumerate(text))
        self._pattern = regex.compile(pattern, cache_pattern=False)
        self._salt = secrets.token_bytes(16)

    def is_in(self, text: str) -> bool:
        with _searching(text) as options:
            return self._pattern.search(text, **options) is not None

    def replace(self, text: str) -> tuple[str, int]:
        with _searching(text) as options:
            return self._pattern.subn(MARK, text, **options)

    def settle(self, text: str, *, last: bool) -> tuple[list[Span], int]:
        """For a text that comes in pieces: the matches so far, and how much of it no later match can reach into."""
        settled = len(text) if last else max(0, len(text) - self.reach)
        with _searching(text) as options:
            spans = [found.span() for found in self._pattern.finditer(text, **options) if found.start() < settled]
        return spans, max(settled, spans[-1][1]) if spans else settled

    def suffix(self, name: str) -> str:
        """Keeps two names apart once they are redacted. The salt is never stored, so this gives nothing away."""
        return "-" + blake2b(name.encode(), key=self._salt, digest_size=6).hexdigest()


def with_marks(text: str, spans: list[Span]) -> str:
    """A span that starts before the text is the rest of a match whose mark was given already."""
    pieces, done = list[str](), 0
    for start, end in spans:
        if start >= 0:
            pieces += text[done:start], MARK
        done = end
    return "".join(pieces) + text[done:]


@contextmanager
def _searching(text: str) -> Iterator[dict[str, Any]]:
    """The options for one search. `concurrent` releases the GIL, so that it does not hold up the event loop."""
    try:
        yield {"concurrent": True, "timeout": _LEAST_SECONDS + len(text) / _CHARACTERS_A_SECOND}
    except TimeoutError:
        raise InvalidParams("the text to redact repeats itself too much to be searched for; shorten it") from None


def _check(text: str) -> None:
    if len(text.strip().encode()) < SHORTEST_BYTES:
        raise InvalidParams(f"the text to redact must have at least {SHORTEST_BYTES} bytes besides white space")
    if len(text) > LONGEST:
        raise InvalidParams(f"the text to redact may have at most {LONGEST:,} characters; redact it in parts")
    if text in MARK or MARK in text:
        raise InvalidParams("the text to redact must not be part of the mark that replaces it, nor hold that mark")
    if any(text.startswith(MARK[at:]) or text.endswith(MARK[:at]) for at in range(1, len(MARK))):
        raise InvalidParams("the mark that replaces this text could form it anew; leave off the bracket at its edge")


def _spellings(character: str, is_first_backslash: bool) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    spellings = [
        "".join(rf"\\{{1,7}}u{_any_case(unit)}" for unit in units),
        "".join(f"%{_any_case(byte)}" for byte in character.encode().hex(" ").split()),
    ]
    if character in _ESCAPES:
        spellings.append(rf"\\{{1,7}}{_ESCAPES[character]}")
    backslash = _FIRST_BACKSLASH if is_first_backslash else _LATER_BACKSLASH
    plain = {" ": "[ +]", "\\": backslash}.get(character) or regex.escape(character)
    return f"(?:{'|'.join([plain, *spellings])})"


def _any_case(digits: str) -> str:
    return "".join(f"[{digit}{digit.upper()}]" if digit.isalpha() else digit for digit in digits)
