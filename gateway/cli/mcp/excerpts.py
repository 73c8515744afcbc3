"""One message as text, with what does not fit cut out. An offset counts the characters of the message's whole text."""

import re
from typing import Any

import msgspec

from gateway.cli.mcp.text import exact, facts, fitting, label, quote, size
from gateway.cli.messages import block_text
from gateway.cli.output import local_time
from gateway.formats.gaps import describe_gap
from persistence.schema.gaps import Gap

CUT = "[cut: "
_SPOKEN_BYTES = 2000  # of a prompt or a reply
_OTHER_BYTES = 400  # of reasoning, a tool's call or result, or injected context
_MARK_BYTES = 60  # for the line that says what was cut
_LEAD = 200  # characters ahead of a match


class Excerpts:
    def __init__(self, message: Any) -> None:
        role, kind = message["role"], message.get("source", {}).get("kind", "user")
        is_spoken = role == "assistant" or (role, kind) == ("user", "user")
        self.heading = facts(
            f"message_id {exact(message['id'])}",
            role,
            f"source {label(kind)}" if role == "user" and not is_spoken else None,
            local_time(message["time"]) if "time" in message else None,
            "interrupted" if message.get("interrupted") else None,
        )
        texts = list(map(block_text, message["content"]))
        self.text = "".join(texts)
        self._blocks = [
            (len(text), _SPOKEN_BYTES if is_spoken and block["type"] == "text" else _OTHER_BYTES)
            for text, block in zip(texts, message["content"], strict=True)
        ]

    def find(self, query: str, offset: int = 0) -> int | None:
        """Where to start, to show the query. If the text does not hold all of it, its longest word will do."""
        words = sorted(re.findall(r"\w+", query), key=len, reverse=True)
        for wanted in filter(None, [query.strip('" '), *words]):
            if match := re.compile(re.escape(wanted), re.IGNORECASE).search(self.text, offset):
                return max(offset, match.start() - _LEAD)
        return None

    def brief(self, room: int) -> str:
        """The start of each block, so that long reasoning does not push out the reply that follows it."""
        lines, shown, start = [self.heading], 0, 0
        room -= size(self.heading) + _MARK_BYTES
        for length, most in self._blocks:
            if piece := fitting(self.text[start : start + min(length, most)], min(most, room - _MARK_BYTES), quote):
                added = [*_cut(shown, start), quote(piece)]
                lines, shown, room = lines + added, start + len(piece), room - size(*added)
            start += length
        return "\n".join([*lines, *_cut(shown, len(self.text))])

    def stretch(self, offset: int, room: int) -> tuple[str, int]:
        """As much as fits from the offset on, and where that ends."""
        room -= size(self.heading) + 2 * _MARK_BYTES
        piece = fitting(self.text[offset : offset + max(room, 0)], room, quote)
        end = offset + len(piece)
        return "\n".join([self.heading, *_cut(0, offset), quote(piece), *_cut(end, len(self.text))]), end


def gap_lines(gap: Any) -> list[str]:
    return [f"[gap: {label(describe_gap(msgspec.convert(gap, Gap)))}]"] if gap else []


def _cut(start: int, end: int) -> list[str]:
    # One character is only the line feed that ends a block.
    return [f"{CUT}{end - start:,} characters from offset {start}]"] if end - start > 1 else []
