"""Marks where turns end, for the tools that write each message whole."""

from collections.abc import Iterator

from gateway.formats.json_lines import Json
from gateway.formats.steps import Message, Step, TurnEnd, Unfinished


class Turns:
    def __init__(self) -> None:
        self.open_calls: set[str] = set()

    def add(self, line: int, message: Json) -> Iterator[Step]:
        if message["role"] == "user" and "source" not in message:
            yield self.end(line)
        for block in message["content"]:
            if block["type"] == "tool-call":
                self.open_calls.add(block["id"])
            elif block["type"] == "tool-result":
                self.open_calls.discard(block["callId"])
        yield Message(line, message)

    def end(self, line: int, status: str = "completed", error: str | None = None) -> TurnEnd:
        if self.open_calls and status == "completed":
            status = "interrupted"
        self.open_calls.clear()
        return TurnEnd(line, status, error)

    def end_of_file(self, line: int) -> Iterator[Step]:
        if self.open_calls:
            yield from (Unfinished(line), self.end(line))
