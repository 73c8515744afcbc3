"""Recognises a session of pi, and works out its header."""

import re
from pathlib import PureWindowsPath

from gateway.formats.json_lines import Json, string, time_of
from gateway.formats.pi.conversation import Conversation
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Transcript

_FILE_NAME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d)-(\d{3}Z)_(.+?)\.jsonl(?:\.zstd?)?")


def recognises(file: SourceFile) -> bool:
    return _opening(file) is not None


def read(file: SourceFile) -> list[Transcript]:
    opening = _opening(file) or {}
    # A fork names the path of its source, which may have been written on another system.
    source = string(opening.get("parentSession")) or string(opening.get("branchedFrom")) or ""
    parent_id = _from_name(PureWindowsPath(source).name).get("id")
    header = Header(
        "pi",
        version if type(version := opening.get("version")) is int else 1,
        opening["id"],
        time_of(opening) or 0,
        string(opening.get("cwd")),
        parent_id,
        relation="fork" if parent_id else None,
    )
    return [Transcript(header, lambda state: Conversation(file, state).steps())]


def _opening(file: SourceFile) -> Json | None:
    """The first line. If that was damaged, the file's name has the session's id and time too."""
    match file.first:
        case {"type": "session", "id": str(id), "timestamp": str(), "cwd": str(), **rest} if id:
            return None if "createdAt" in rest else file.first  # DeepSeek Harness begins its logs much alike.
        case {"type": str(), "id": str(), "parentId": _, "timestamp": str()}:
            return _from_name(file.path.name) or None
    return None


def _from_name(name: str) -> Json:
    match = _FILE_NAME.fullmatch(name)
    return {"id": match[5], "timestamp": f"{match[1]}:{match[2]}:{match[3]}.{match[4]}"} if match else {}
