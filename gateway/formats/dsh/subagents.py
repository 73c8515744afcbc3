"""Links a tool call to the subagent that it started, which only later lines name."""

import re

from gateway.formats.json_lines import Json, mapping, parse_line, string
from gateway.formats.steps import Message

_STARTS_SUBAGENT = re.compile(r"subagent|spawn_")
_STARTED = re.compile(r"started subagent (\S{1,200})")


class Delegations:
    """Holds a reply that starts subagents, and the results that follow it, until each of those calls has one."""

    def __init__(self) -> None:
        self.held: list[Message] = []
        self._open: dict[str, Json] = {}

    def add(self, step: Message) -> list[Message]:
        """Returns the messages that need wait no longer."""
        earlier = [] if step.message["role"] == "tool" else self.release()
        self.held.append(step)
        for block in step.message["content"]:
            if block["type"] == "tool-call" and _STARTS_SUBAGENT.match(block["name"]):
                self._open[block["id"]] = block
            elif block["type"] == "tool-result" and (call := self._open.pop(block["callId"], None)):
                match block["content"]:
                    case [{"text": text}] if found := _STARTED.fullmatch(text):
                        call["meta"] = {"subagentSessionId": found[1]}
        return earlier if self._open else earlier + self.release()

    def catalogue(self, entry: Json) -> None:
        """An entry does not name its call, but its label is that call's description."""
        calls = [call for call in self._open.values() if "meta" not in call]
        if len(calls) > 1:
            calls = [call for call in calls if _description(call) == entry.get("label")]
        if calls and (child := string(entry.get("childId"))):
            calls[0]["meta"] = {"subagentSessionId": child}

    def release(self) -> list[Message]:
        held, self.held, self._open = self.held, [], {}
        return held


def _description(call: Json) -> object:
    return mapping(parse_line(call["arguments"].encode())).get("description")
