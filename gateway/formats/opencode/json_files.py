"""Before version 1.2, opencode kept each session, message and part in a JSON file of its own."""

from collections.abc import Iterator
from pathlib import Path

from gateway.formats.errors import UnknownFormat
from gateway.formats.json_file import parse_file
from gateway.formats.json_lines import Json, mapping
from gateway.formats.opencode.conversation import Conversation
from gateway.formats.opencode.messages import Converter
from gateway.formats.opencode.records import Record, created_at, header_of, title_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Step, Title, Transcript


def session_in(file: SourceFile) -> Json:
    """The content of `storage/session/<project>/<id>.json`, or an empty object for any other file."""
    if file.path.name.startswith("ses_") and file.head.startswith(b"{"):
        match session := parse_file(file.path):  # It may be large, because a revert keeps its whole diff here.
            case {"id": file.path.stem, "projectID": str(), "time": {"created": int()}}:
                return mapping(session)
    return {}


def storage_of(file: SourceFile) -> Path:
    return file.path.absolute().parent.parent.parent


def transcript(file: SourceFile, session: Json) -> Transcript:
    storage = storage_of(file)
    folder = file.beside(storage / "message" / session["id"]).path  # A folder changes when it gains a file.
    if not (messages := sorted(folder.glob("*.json"))):
        raise UnknownFormat("an opencode session with no messages beside it")

    def steps(_: Json | None) -> Iterator[Step]:
        conversation = Conversation(Converter(file, storage.parent), mapping(session.get("revert")), resumed=False)
        yield from conversation.steps(_records(file, storage, messages))
        yield Title(0, title_of(session.get("title")))

    header = header_of(session["id"], created_at(session) or 0, session.get("directory"), session.get("parentID"))
    return Transcript(header, steps)


def _records(file: SourceFile, storage: Path, messages: list[Path]) -> Iterator[Record]:
    # The time in an id wraps round about every two years, so the names alone do not give the order.
    messages.sort(key=lambda path: created_at(mapping(parse_file(path))) or 0)
    for line, path in enumerate(messages, 1):
        folder = storage / "part" / path.stem
        if line == len(messages):  # Only the last message is still being written.
            for changing in (path, folder, *folder.glob("*.json")):
                file.beside(changing)
        if info := _object(file, line, path):
            paths = sorted(folder.glob("*.json"))
            parts = [part | {"id": each.stem} for each in paths if (part := _object(file, line, each))]
            yield Record(line, path.stem, info, parts)


def _object(file: SourceFile, line: int, path: Path) -> Json:
    if isinstance(value := parse_file(path), dict):
        return value
    file.skip(line, f"{file.beside(path).path.name} is {value}")
    return {}
