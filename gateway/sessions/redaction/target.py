"""The text to be redacted, and finding it however it is spelt. No I/O."""

import secrets
from hashlib import blake2b

import regex

from persistence.errors import InvalidParams

MARK = "[redacted]"
SHORTEST_BYTES, LONGEST = 4, 16 * 1024

# JSON inside a JSON string doubles each backslash. Three levels reach a JSON file that a tool's arguments quote, as it
# stands in a line of a log.
_BACKSLASHES = 8, 4, 2, 1
_ESCAPES = {'"': '"', "/": "/", "\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_LONGEST_SPELLING = 2 * len(r"\\\\\\\u0000")

Span = tuple[int, int]


class Target:
    """It matches each character as it is, as a JSON escape, or percent-encoded. No error here quotes the text."""

    def __init__(self, text: str) -> None:
        _check(text)
        self.text = text
        self.reach = _LONGEST_SPELLING * len(text)  # No match is longer than this.
        widths = _BACKSLASHES if "\\" in text else (1,)
        pattern = "|".join("".join(_spellings(character, width) for character in text) for width in widths)
        self._pattern = regex.compile(pattern, cache_pattern=False)
        self._salt = secrets.token_bytes(16)

    def is_in(self, text: str) -> bool:
        # `concurrent` releases the GIL, so that a long text does not hold up the event loop.
        return self._pattern.search(text, concurrent=True) is not None

    def replace(self, text: str) -> tuple[str, int]:
        return self._pattern.subn(MARK, text, concurrent=True)

    def settle(self, text: str, *, last: bool) -> tuple[list[Span], int]:
        """For a text that comes in pieces: the matches so far, and how much of it no later match can reach into."""
        settled = len(text) if last else max(0, len(text) - self.reach)
        spans = [found.span() for found in self._pattern.finditer(text, concurrent=True) if found.start() < settled]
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


def _check(text: str) -> None:
    if len(text.strip().encode()) < SHORTEST_BYTES:
        raise InvalidParams(f"the text to redact must have at least {SHORTEST_BYTES} bytes besides white space")
    if len(text) > LONGEST:
        raise InvalidParams(f"the text to redact may have at most {LONGEST:,} characters; redact it in parts")
    if text in MARK or MARK in text:
        raise InvalidParams("the text to redact must not be part of the mark that replaces it, nor hold that mark")
    if any(text.startswith(MARK[at:]) or text.endswith(MARK[:at]) for at in range(1, len(MARK))):
        raise InvalidParams("the mark that replaces this text could form it anew; leave off the bracket at its edge")


def _spellings(character: str, backslashes: int) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    spellings = [
        "".join(rf"\\{{1,7}}u{_any_case(unit)}" for unit in units),
        "".join(f"%{_any_case(byte)}" for byte in character.encode().hex(" ").split()),
    ]
    if character in _ESCAPES:
        spellings.append(rf"\\{{1,7}}{_ESCAPES[character]}")
    plain = {" ": "[ +]", "\\": rf"\\{{{backslashes}}}"}.get(character) or regex.escape(character)
    return f"(?:{'|'.join([plain, *spellings])})"


def _any_case(digits: str) -> str:
    return "".join(f"[{digit}{digit.upper()}]" if digit.isalpha() else digit for digit in digits)
