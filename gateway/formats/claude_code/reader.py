"""Recognises a Claude Code transcript, or that of one of its subagents, and works out whose it is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from gateway.formats.claude_code.conversation import Conversation, Opening
from gateway.formats.claude_code.kinds import KNOWN_KINDS, MESSAGE_KINDS, content_of
from gateway.formats.claude_code.side_files import SideFiles
from gateway.formats.claude_code.sidechains import is_early, is_warm_up, sidechains
from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.json_lines import Json, mapping, string, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Transcript

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_NEXT_LINES = 20  # How far past the first message to look for what that one lacks.


def recognises(file: SourceFile) -> bool:
    first = file.first
    kind = first.get("type")
    if not isinstance(kind, str) or kind in ("session", "session_meta"):  # Those begin other tools' files.
        return False
    if kind in MESSAGE_KINDS:
        return "message" in first
    distinctive = kind == "summary" or ("-" in kind and kind in KNOWN_KINDS)
    return distinctive or any(key in first for key in ("sessionId", "parentUuid", "leafUuid"))


def read(file: SourceFile) -> Iterator[Transcript]:
    first, summaries = _first_message(file)
    header = _header(file, first)
    sidechain = header.relation == "subagent" or (bool(first.get("isSidechain")) and not is_warm_up(first))
    session = string(first.get("sessionId"))
    yield _transcript(file, Opening(header, session, sidechain, summaries))
    if is_early(first) and not sidechain:
        for part in sidechains(file):
            own_id, created_at = f"{header.session_id}-agent-{part.first['uuid']}", time_of(part.first) or 0
            own = Header("claude-code", 1, own_id, created_at, header.cwd, header.session_id, relation="subagent")
            yield _transcript(file, Opening(own, session, True, [], part))


def _transcript(file: SourceFile, opening: Opening) -> Transcript:
    return Transcript(opening.header, lambda state: Conversation(file, opening, state).steps())


def _first_message(file: SourceFile) -> tuple[Json, list[Json]]:
    """The first message, with what it lacks taken from the lines near it, and the summaries before it."""
    rows = (row for _, row in file.lines())
    earlier: Json = {}
    summaries = []
    for first in rows:
        if first.get("type") in MESSAGE_KINDS:
            break
        earlier |= {key: first[key] for key in ("sessionId", "timestamp", "cwd") if first.get(key)}
        if first.get("type") == "summary":
            summaries.append(first)
    else:
        raise UnknownFormat("a Claude Code file that holds no message")
    first = earlier | first
    has_content = False
    for row in chain([first], _next_rows(rows)):
        first["cwd"] = string(first.get("cwd")) or string(row.get("cwd"))
        has_content |= row.get("type") in MESSAGE_KINDS and content_of(row) is not None
        if first["cwd"] and has_content:
            break
    if not has_content:  # Qwen Code, for one, links its lines in the same way.
        raise UnknownFormat("its lines are like Claude Code's, but its messages are in another format")
    return first, summaries


def _next_rows(rows: Iterator[Json]) -> Iterator[Json]:
    with suppress(SourceError):  # Reading the steps raises it again, once the lines before it are stored.
        yield from islice(rows, _NEXT_LINES)


def _header(file: SourceFile, first: Json) -> Header:
    """The header has to stay the same as the file grows, so it is taken from the first message."""
    name = file.path.name.partition(".jsonl")[0]
    stated_id, created_at, cwd = string(first.get("sessionId")), time_of(first) or 0, first["cwd"]
    agent = string(first.get("agentId")) or (name.removeprefix("agent-") if name.startswith("agent-") else None)
    if agent and first.get("isSidechain"):
        session_id, beside = f"agent-{agent}", SideFiles(file)
        if stated_id in (None, session_id):
            parent_id = beside.owner.name if beside.owner else None
        else:
            session_id = f"{stated_id}-{session_id}"  # Early agent ids are too short to be unique alone.
            parent_id = f"{stated_id}-agent-{starter}" if (starter := beside.parent_agent()) else stated_id
        return Header("claude-code", 1, session_id, created_at, cwd, parent_id, relation="subagent")
    # A resumed or forked session may begin with copied lines that still name the old one, so the file's name wins.
    session_id = name if _UUID.fullmatch(name) else stated_id or name
    source = string(mapping(first.get("forkedFrom")).get("sessionId"))
    if not source and stated_id and stated_id != session_id and _UUID.fullmatch(stated_id):
        source = stated_id
    return Header("claude-code", 1, session_id, created_at, cwd, source, relation="fork" if source else None)
