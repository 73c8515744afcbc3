"""Recognises a chat of Gemini CLI, and finds out where it belongs."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.gemini_cli.conversation import Conversation
from gateway.formats.gemini_cli.messages import Converter, is_opening
from gateway.formats.json_document import JsonDocument
from gateway.formats.json_lines import Json, mapping, parse_line, string, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Step, Transcript


def recognises(file: SourceFile) -> bool:
    if b'"projectHash"' not in file.head[:4096]:
        return False
    match _opening(file)[0]:
        case {"sessionId": str(id), "projectHash": str(), "startTime": str()}:
            return bool(id)
    return False


def read(file: SourceFile) -> list[Transcript]:
    opening, document = _opening(file)
    # Each start of the tool leaves such a file. On a resume, it may even have the id of the real chat.
    if not any(map(_is_said, (row for _, row in document or file.lines()))):
        raise UnknownFormat("a Gemini CLI chat that holds no message")
    folder = file.path.absolute().parent
    is_subagent = opening.get("kind") == "subagent"
    parent_id = folder.name if is_subagent and folder.parent.name == "chats" else None
    project = folder.parent.parent if parent_id else folder.parent
    created_at = time_of({"timestamp": opening["startTime"]})
    header = Header(
        "gemini-cli",
        1,
        opening["sessionId"],
        created_at or 0,
        cwd=_working_folder(file, project, opening["projectHash"]),
        parent_id=parent_id,
        dated=created_at is not None,
        relation="subagent" if parent_id else None,
    )

    def steps(state: Json | None) -> Iterator[Step]:
        conversation = Conversation(file, Converter(file, project, header.session_id), is_subagent, state)
        if document := _opening(file)[1]:
            for line, row in document:
                yield from conversation.take(line, mapping(row))
            yield from conversation.take(1, {"$set": document.fields})
        else:
            lines = file.lines(state["place"] if state else None)
            for line, row in lines:
                yield from conversation.take(line, row, lines)
        yield from conversation.end()

    return [Transcript(header, steps)]


def _opening(file: SourceFile) -> tuple[Json, JsonDocument | None]:
    """The chat's own fields, and its list of messages if it is one document."""
    if "sessionId" in file.first and "messages" not in file.first:
        return file.first, None
    document = JsonDocument(file)
    return (document.fields, document) if document.find_list() else ({}, None)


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
    with suppress(SourceError):
        # This list changes with each new project, which is no reason to read every older chat again.
        registry = mapping(parse_line(SourceFile(project.parent.parent / "projects.json").head))
        folders = mapping(registry.get("projects"))
        return next((folder for folder in folders if sha256(folder.encode()).hexdigest() == project_hash), None)
    return None
