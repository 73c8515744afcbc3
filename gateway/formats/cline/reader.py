"""Both of Cline's stores hold a list of messages in Anthropic's format, which it writes anew after each step."""

from collections import deque
from contextlib import suppress

from gateway.formats.cline import sessions, tasks
from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.json_document import JsonDocument
from gateway.formats.json_lines import Json
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Transcript


def recognises(file: SourceFile) -> bool:
    if file.path.name == tasks.HISTORY:
        return file.head.startswith(b"[") and b"<task>" in file.head
    match _fields(file):
        case {"agent": "lead" | "subagent" | "teammate", "sessionId": str()} | {"source_message_count": int()}:
            return True
    return False


def read(file: SourceFile) -> list[Transcript]:
    if file.path.name == tasks.HISTORY:
        return tasks.read(file)
    if "source_message_count" in (fields := _fields(file)):
        raise UnknownFormat("it is the summary of a Cline session; import the .messages.json file beside it")
    return sessions.read(file, fields)


def _fields(file: SourceFile) -> Json:
    """What stands beside the list of messages. Cline writes it first, but a copy's keys may have been sorted."""
    is_named_so = file.path.name.endswith(sessions.SUFFIX)
    if file.head.startswith(b"{") and (is_named_so or b'"updated_at"' in file.head[:200]):
        with suppress(SourceError):
            if (document := JsonDocument(SourceFile(file.path))).find_list():
                if is_named_so and not document.fields.keys() >= {"agent", "sessionId"}:
                    deque(document, maxlen=0)
                return document.fields
    return {}
