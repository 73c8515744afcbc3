"""Recognises a chat of Gemini CLI, and finds out where it belongs."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.gemini_cli.conversation import Conversation
from gateway.formats.gemini_cli.messages import Converter, is_opening
from gateway.formats.json_document import JsonDocument
from gateway.formats.json_file import parse_file
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Step, Transcript
from gateway.formats.values import iso_time

_DOCUMENT_NAME = re.compile(r"session-.*\.json")
_REQUIRED = {"sessionId", "projectHash", "startTime"}


def recognises(file: SourceFile) -> bool:
    # In a copy of a document whose keys were sorted, the hash comes after all the messages.
    if b'"projectHash"' not in file.head[:4096] and not _DOCUMENT_NAME.fullmatch(file.path.name):
        return False
    with suppress(SourceError):
        match _own_fields(file):
            case {"sessionId": str(id), "projectHash": str(), "startTime": str()}:
                return bool(id)
    return False


def read(file: SourceFile) -> list[Transcript]:
    opening, document = _own_fields(file), _document(file)
    # Each start of the tool leaves such a file. On a resume, it may even have the id of the real chat.
    if not any(map(_is_said, (row for _, row in document or file.lines()))):
        raise UnknownFormat("a Gemini CLI chat that holds no message")
    folder = file.path.absolute().parent
    is_subagent = opening.get("kind") == "subagent"
    parent_id = folder.name if is_subagent and folder.parent.name == "chats" else None
    project = folder.parent.parent if parent_id else folder.parent
    created_at = iso_time(opening["startTime"])
    header = Header(
        "gemini-cli",
        1,
        opening["sessionId"],
        created_at or 0,
        cwd=_working_folder(file, project, opening["projectHash"]),
        parent_id=parent_id,
        dated=created_at is not None,
        relation="subagent" if parent_id else None,
        rewritten=document is not None,  # A rewind cuts messages out of a document.
    )

    def steps(state: Json | None) -> Iterator[Step]:
        conversation = Conversation(file, Converter(file, project, header.session_id), is_subagent, state)
        if document := _document(file):
            for line, row in document:
                yield from conversation.take(line, mapping(row))
            yield from conversation.take(1, {"$set": document.fields})
        else:
            lines = file.lines(state["place"] if state else None)
            for line, row in lines:
                yield from conversation.take(line, row, lines)
        yield from conversation.end()

    return [Transcript(header, steps)]


def _own_fields(file: SourceFile) -> Json:
    """What the chat says of itself: its first line, or what stands beside the messages of a document."""
    if not (document := _document(file)):
        return file.first
    if not document.fields.keys() >= _REQUIRED:
        deque(document, maxlen=0)
    return document.fields


def _document(file: SourceFile) -> JsonDocument | None:
    if "sessionId" in file.first and "messages" not in file.first:
        return None
    document = JsonDocument(file)
    return document if document.find_list() else None


def _is_said(row: object) -> bool:
    match row:
        case {"$set": {"messages": list(rows)}}:
            return any(map(_is_said, rows))
        case {"type": "user" | "gemini"}:
            return not is_opening(mapping(row))
    return False


def _working_folder(file: SourceFile, project: Path, project_hash: str) -> str | None:
    """A chat has only a hash of it. Newer versions also name it in the project's folder, and in a list of projects."""
    with suppress(SourceError):
        return string(file.beside(project / ".project_root").head.decode(errors="replace").strip())
    # This list changes with each new project, which is no reason to read every older chat again.
    folders = mapping(mapping(parse_file(project.parent.parent / "projects.json")).get("projects"))
    return next((folder for folder in folders if sha256(folder.encode()).hexdigest() == project_hash), None)
