"""What has to be known of a whole log before any part of it is read: its subagents, its images, and its source."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from gateway.formats.errors import CannotResume, SourceError
from gateway.formats.json_lines import Json, Lines, Place, mapping, string, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.values import objects

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass
class Agent:
    """A subagent, which is known by the tool call that started it."""

    call_id: str
    parent: str | None  # The subagent that made the call, if it was not the main agent.
    started_at: int | None
    first: Place  # Its first and last lines. The first is the reply that has the call, unless that was lost.
    last: Place


@dataclass
class Outline:
    agents: dict[str, Agent] = field(default_factory=dict)
    awaited: dict[str, Agent] = field(default_factory=dict)  # These have been asked for, and have not yet started.
    assets: dict[str, Place] = field(default_factory=dict)  # An image is written once, and then named by its id.
    forked_from: dict[str, str] = field(default_factory=dict)
    end: Place | None = None
    _calls: dict[str, str] = field(default_factory=dict)  # Maps an `agentId` to the call that started that agent.

    def owner(self, event: Json) -> str | None:
        """The subagent that an event belongs to, or None for the main agent. Earlier versions wrote no `agentId`."""
        data, agent_id = mapping(event.get("data")), string(event.get("agentId"))
        is_about_one = event.get("type") in ("subagent.started", "subagent.completed", "subagent.failed")
        call_id = string(data.get("toolCallId" if is_about_one else "parentToolCallId"))
        return self._calls.setdefault(agent_id, call_id or agent_id) if agent_id else call_id

    def extend(self, file: SourceFile) -> None:
        lines = SourceFile(file.path).lines(self.end)
        with suppress(SourceError):  # The reader reports that, after it has given what comes before.
            for _, event in lines:
                self.end = lines.place
                self._note(event, self.end)

    def _note(self, event: Json, place: Place) -> None:
        if owner := self.owner(event):
            if owner not in self.agents:
                self.agents[owner] = self.awaited.pop(owner, Agent(owner, None, time_of(event), place, place))
            self.agents[owner].last = place
        match event.get("type"), event.get("data"):
            case "assistant.message", dict(data):
                for call_id, _ in tasks_in(data):
                    self.awaited[call_id] = Agent(call_id, owner, time_of(event), place, place)
            case "tool.execution_complete", {"toolCallId": str(call_id), "success": False}:
                self.awaited.pop(call_id, None)
            case "session.binary_asset", {"assetId": str(asset_id)}:
                self.assets[asset_id] = place
            case "session.info", {"infoType": "fork", "message": str(text)} if len(ids := UUID.findall(text)) > 1:
                self.forked_from[ids[-1]] = ids[-2]  # Only this sentence for the person names a fork's source.


def outline_of(file: SourceFile) -> Outline:
    """The outlines of the last few files are remembered, so a file that is followed costs only its new lines."""
    remembered = _remembered(file.path.absolute())
    outline = remembered.pop() if remembered else Outline()
    try:
        outline.extend(file)
    except CannotResume:
        (outline := Outline()).extend(file)
    remembered.append(outline)
    return outline


@lru_cache(maxsize=32)
def _remembered(path: Path) -> list[Outline]:
    return []


def tasks_in(reply: Json) -> Iterator[tuple[str, str | None]]:
    """The calls of a reply that start a subagent, each with its task."""
    for request in objects(reply.get("toolRequests")):
        if request.get("name") == "task" and (call_id := string(request.get("toolCallId"))):
            yield call_id, string(mapping(request.get("arguments")).get("prompt"))


def lines_from(file: SourceFile, place: Place) -> Lines:
    """The lines from a place on, or all of them if the file is compressed. Bad ones are not reported again."""
    quiet = SourceFile(file.path)
    with suppress(CannotResume):
        next(quiet.lines(place), None)
        return quiet.lines(place)
    return quiet.lines()
