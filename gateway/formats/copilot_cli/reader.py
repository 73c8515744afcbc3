"""Recognises a log, and works out the header and title of each conversation in it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

import orjson

from gateway.formats.copilot_cli.conversation import Conversation, subagent_id
from gateway.formats.copilot_cli.outline import UUID, Agent, Outline, outline_of
from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json, mapping, string, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Step, Title, Transcript
from gateway.formats.values import iso_time

_NAME = re.compile(r"^(name|summary): *(.*(?:\n(?: .*)?$)*)", re.MULTILINE)


def recognises(file: SourceFile) -> bool:
    match file.first:
        case {"type": "session.start", "data": {"sessionId": str(id), "producer": str(), "startTime": str()}} if id:
            return True
        case {"type": str(kind), "data": dict(), "id": str(), "parentId": str(), "timestamp": str()}:
            # The first line was damaged, but the folder is named after the session too.
            return "." in kind and file.path.name == "events.jsonl" and bool(UUID.fullmatch(file.path.parent.name))
    return False


def read(file: SourceFile) -> Iterator[Transcript]:
    start = file.first["data"] if file.first["type"] == "session.start" else {}
    session_id, outline = string(start.get("sessionId")) or file.path.parent.name, outline_of(file)
    started_at, source = iso_time(start.get("startTime")), outline.forked_from.get(session_id)
    header = Header(
        "copilot-cli",
        1,
        session_id,
        started_at or time_of(file.first) or 0,
        string(mapping(start.get("context")).get("cwd")),
        source,
        dated=started_at is not None,
        relation="fork" if source else None,
        rewritten=True,  # A rewind cuts lines out of the file.
    )
    titles = [Title(1, title)] if (title := _title(file)) else []
    yield Transcript(header, lambda state: chain(Conversation(file, outline, session_id, None, state).steps(), titles))
    for agent in list(outline.agents.values()):
        own_header = Header(
            header.tool,
            header.version,
            subagent_id(session_id, agent.call_id),
            agent.started_at or header.created_at,
            header.cwd,
            subagent_id(session_id, agent.parent) if agent.parent else session_id,
            relation="subagent",
            rewritten=True,
        )
        yield Transcript(own_header, partial(_subagent_steps, file, outline, session_id, agent), stamp=str(agent.last))


def _subagent_steps(file: SourceFile, outline: Outline, id: str, agent: Agent, state: Json | None) -> Iterator[Step]:
    return Conversation(file, outline, id, agent, state).steps()


def _title(file: SourceFile) -> str | None:
    """The name in `workspace.yaml`, which earlier versions called a summary. That file is a flat list of values."""
    if not file.path.name.startswith("events."):
        return None
    with suppress(SourceError):
        text = file.beside(file.path.with_name("workspace.yaml")).head.decode(errors="replace")
        names = dict(_NAME.findall(text.replace("\r\n", "\n")))
        return " ".join(_unquoted((names.get("name") or names.get("summary", "")).strip()).split())
    return None


def _unquoted(value: str) -> str:
    if value.startswith(("|", ">")):
        return value.partition("\n")[2]
    if value.startswith("'"):
        return value[1:-1].replace("''", "'")
    if value.startswith('"'):
        with suppress(orjson.JSONDecodeError):
            return str(orjson.loads(value))
        return value[1:-1]
    return "" if value == "null" else value
