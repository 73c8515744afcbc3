"""One message as text, with what does not fit cut out. An offset counts the characters of the message's whole text."""

from typing import Any, NamedTuple

import msgspec

from gateway.cli.highlights import first_match
from gateway.cli.mcp.terms import bare, split_terms
from gateway.cli.mcp.text import byte_count, exact, facts, fitting, label, quote
from gateway.cli.messages import block_text, heading_facts, injected_kind
from gateway.formats.gaps import describe_gap
from persistence.schema.gaps import Gap

CUT = "[cut: "
_SPOKEN_BYTES = 2000  # of a prompt or a reply
_OTHER_BYTES = 400  # of reasoning, a tool's call or result, or injected context
_MARK_BYTES = 60  # for the line that says what was cut
_LEAD = 200  # characters ahead of a match


class Found(NamedTuple):
    start: int  # a little ahead of the match
    missing: list[str]  # the query's terms that the text lacks


class MessageText:
    def __init__(self, message: Any) -> None:
        role = message["role"]
        is_spoken = role in ("assistant", "user") and not injected_kind(message)
        more = heading_facts(message, lambda kind: f"source {label(kind)}")
        self.heading = facts(f"message_id {exact(message['id'])}", role, *more)
        texts = list(map(block_text, message["content"]))
        self.text = "".join(texts)
        self._blocks = [
            (len(text), _SPOKEN_BYTES if is_spoken and block["type"] == "text" else _OTHER_BYTES)
            for text, block in zip(texts, message["content"], strict=True)
        ]

    def find(self, query: str, offset: int = 0) -> Found | None:
        """Where to start, to show the query. If the text does not hold it in one piece, its longest term will do."""
        text, missing = self.text[offset:], []
        at = first_match(text, query.strip(), ["substring"])
        if at is None:
            places = {term: _place_of(term, text) for term in sorted(split_terms(query), key=len, reverse=True)}
            at = next((place for place in places.values() if place is not None), None)
            missing = [term for term, place in places.items() if place is None]
        return None if at is None else Found(offset + max(0, at - _LEAD), missing)

    def brief(self, room: int) -> str:
        """The start of each block, so that long reasoning does not push out the reply that follows it."""
        lines, shown, start = [self.heading], 0, 0
        room -= byte_count(self.heading) + _MARK_BYTES
        for length, most in self._blocks:
            if piece := fitting(self.text[start : start + min(length, most)], min(most, room - _MARK_BYTES), quote):
                added = [*_cut(shown, start), quote(piece)]
                lines, shown, room = lines + added, start + len(piece), room - byte_count(*added)
            start += length
        return "\n".join([*lines, *_cut(shown, len(self.text))])

    def stretch(self, offset: int, room: int) -> tuple[str, int]:
        """As much as fits from the offset on, and where that ends."""
        room -= byte_count(self.heading) + 2 * _MARK_BYTES
        piece = fitting(self.text[offset : offset + max(room, 0)], room, quote)
        end = offset + len(piece)
        return "\n".join([self.heading, *_cut(0, offset), quote(piece), *_cut(end, len(self.text))]), end


def gap_lines(gap: Any) -> list[str]:
    return [f"[gap: {label(describe_gap(msgspec.convert(gap, Gap)))}]"] if gap else []


def _place_of(term: str, text: str) -> int | None:
    at = first_match(text, term)
    return first_match(text, bare(term), ["substring"]) if at is None else at


def _cut(start: int, end: int) -> list[str]:
    # One character is only the line feed that ends a block.
    return [f"{CUT}{end - start:,} characters from offset {start}]"] if end - start > 1 else []
