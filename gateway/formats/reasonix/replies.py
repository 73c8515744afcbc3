"""Only a call's result says that it started a subagent, so a reply is held back until its results are in."""

from collections.abc import Iterator

from gateway.formats.json_lines import Json
from gateway.formats.reasonix.messages import subagent_in
from gateway.formats.steps import Step, Unfinished
from gateway.formats.turns import Turns


class Replies:
    def __init__(self) -> None:
        self._turns = Turns()
        self._held: list[Step] = []
        self._calls: dict[str, Json] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._turns.open_calls)

    def add(self, line: int, message: Json) -> Iterator[Step]:
        if message["role"] != "tool":
            yield from self._release()
        for block in message["content"]:
            if block["type"] == "tool-call":
                self._calls[block["id"]] = block
            elif block["type"] == "tool-result" and block["callId"] in self._calls and (id := subagent_in(block)):
                self._calls[block["callId"]]["meta"] = {"subagentSessionId": id}
        self._held += self._turns.add(line, message)
        if not (self._calls and self.is_waiting):
            yield from self._release()

    def end(self, line: int, status: str = "completed", error: str | None = None) -> Iterator[Step]:
        yield from self._release()
        yield self._turns.end(line, status, error)

    def end_of_file(self, line: int) -> Iterator[Step]:
        if self.is_waiting:
            yield Unfinished(line)
            yield from self.end(line)

    def _release(self) -> list[Step]:
        held, self._held, self._calls = self._held, [], {}
        return held
