"""Links a tool call to the subagent that it started, which only later lines name, or only the subagent's own log."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gateway.formats.dsh.file_names import generation
from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, mapping, parse_line, string
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Message

_STARTS_SUBAGENT = re.compile(r"subagent|spawn_")
_STARTED = re.compile(r"started subagent (\S{1,200})")


class Delegations:
    """Holds a reply that starts subagents, and the results that follow it, until each of those calls has one."""

    def __init__(self, log: Path, session_id: str) -> None:
        self.held: list[Message] = []
        self._log, self._session_id = log, session_id
        self._open: dict[str, Json] = {}
        self._linked: set[str] = set()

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
                        self._link(call, found[1])
                self._link_by_log(call, until=step.message.get("time", 0))
        return earlier if self._open else earlier + self.release()

    def catalogue(self, entry: Json) -> None:
        """An entry does not name its call, but its label is that call's description."""
        calls = [call for call in self._open.values() if "meta" not in call]
        if len(calls) > 1:
            calls = [call for call in calls if _description(call) == entry.get("label")]
        if calls and (child := string(entry.get("childId"))):
            self._link(calls[0], child)

    def release(self) -> list[Message]:
        held, self.held, self._open, self._linked = self.held, [], {}, set()
        return held

    def _link(self, call: Json, child: str) -> None:
        call["meta"] = {"subagentSessionId": child}
        self._linked.add(child)

    def _link_by_log(self, call: Json, until: int) -> None:
        """Early releases keep no catalogue. The subagent is then the one that began during the call, with its label."""
        if "meta" in call or generation(self._log.name) is None:
            return
        since = self.held[0].message.get("time", 0)
        for _, child, log in sorted(self._children(since, until)):
            if child not in self._linked and _label(log) == _description(call):
                self._link(call, child)
                return

    def _children(self, since: int, until: int) -> Iterator[tuple[int, str, Path]]:
        with suppress(OSError), os.scandir(self._log.absolute().parent.parent) as folders:
            for folder in folders:
                with suppress(OSError, SourceError):
                    log, parent, child, created_at = _origin(folder.path)
                    if parent == self._session_id and since <= created_at <= until:
                        yield created_at, child, log


@lru_cache(maxsize=4096)  # A header never changes, and each subagent of a project is looked for among the same ones.
def _origin(folder: str) -> tuple[Path, object, str, int]:
    for name in os.listdir(folder):
        if generation(name) is not None:
            match SourceFile(log := Path(folder, name)).first:
                case {"id": str(session_id), "createdAt": int(created_at)} as header:
                    return log, header.get("parentSession"), session_id, created_at
    raise SourceError("it holds no log")


def _label(log: Path) -> object:
    with suppress(SourceError):
        for _, row in SourceFile(log).lines():
            if row.get("type") == "subagent/descriptor":
                return mapping(row.get("data")).get("label")
    return None


def _description(call: Json) -> object:
    return mapping(parse_line(call["arguments"].encode())).get("description")
