"""A file with one message on each line. Reasonix keeps subagents so, and earlier versions kept every session so."""

import re
from collections.abc import Iterator
from pathlib import Path

from gateway.formats.json_file import object_beside
from gateway.formats.json_lines import Json, string
from gateway.formats.openai_list import Entries, header_of
from gateway.formats.reasonix.messages import as_seen
from gateway.formats.reasonix.replies import Replies
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Header, Step, Title, Transcript
from gateway.formats.values import iso_time

_SIDE_LOG = re.compile(r"(.+)\.(adjudication|conflicts|events|execution|guardian|turns|wire)\.jsonl")
_ENDING = re.compile(r"\.jsonl.*", re.IGNORECASE)
_TITLES = ("custom_title", "topic_title", "name", "summary")


def recognises(file: SourceFile) -> bool:
    """Many programs write such lines, so it takes the file's place or the system prompt to tell."""
    path, first = file.path.absolute(), file.first
    if side_log := _SIDE_LOG.fullmatch(path.name):
        return _is_in_store(path.with_name(f"{side_log[1]}.jsonl"))
    if first.get("role") not in ("system", "user", "assistant", "tool") or not _ENDING.search(path.name):
        return False
    return _is_in_store(path) or (string(first.get("content")) or "").startswith("You are Reasonix")


def _is_in_store(path: Path) -> bool:
    is_subagent = path.parent.name == "subagents" and path.name.startswith("sa_")
    return is_subagent or ".reasonix" in path.parts or path.with_name(f"{path.name}.meta").exists()


def read(file: SourceFile) -> list[Transcript]:
    path = file.path.absolute()
    name = _ENDING.sub("", path.name)
    if _SIDE_LOG.fullmatch(path.name) or (path.parent.parent / "sessions-v4" / name / "events.frames").exists():
        return []  # It only says again what another file does.
    # The first is from version 0, or else describes a subagent.
    about = object_beside(file, path.with_name(f"{name}.meta.json"))
    about |= object_beside(file, path.with_name(f"{name}.jsonl.meta"))
    former, caller, source = header_of(file), string(about.get("parentSession")), string(about.get("parent_id"))
    created_at = iso_time(_first_of(about, "created_at", "createdAt"))
    header = Header(
        "reasonix",
        1,
        name,
        created_at or former.created_at,
        _first_of(about, "workspace_root", "workspaceRoot", "workspace"),
        caller or source,
        dated=bool(created_at),
        relation="subagent" if caller else "fork" if source else None,
        rewritten=True,
        formerly=(former,),
    )
    return [Transcript(header, lambda state: _steps(file, header, about, state))]


def _steps(file: SourceFile, header: Header, about: Json, state: Json | None) -> Iterator[Step]:
    state = state or {"place": None, "number": 0, "digest": "", "time": header.created_at}
    lines, replies, time = file.lines(state["place"]), Replies(), state["time"]
    entries = Entries(file, lines, state["number"], state["digest"])
    in_subagent = header.relation == "subagent" or header.session_id.startswith("sa_")
    for line, entry in entries:
        if not replies.is_waiting:
            yield Bookmark(
                line, {"place": lines.place, "number": entries.number, "digest": entries.digest, "time": time}
            )
        for message in as_seen(entry, string(about.get("model")), time, in_subagent=in_subagent):
            time = message["time"]  # Only a prompt has a time of its own.
            yield from replies.add(line, message)
    yield from replies.end_of_file(lines.number)
    if not in_subagent and (title := _first_of(about, *_TITLES)):  # A subagent's name is only that of its kind.
        yield Title(1, title)


def _first_of(about: Json, *keys: str) -> str | None:
    return next(filter(string, map(about.get, keys)), None)
