"""A plain list of messages, in the style of OpenAI's Chat Completions or of Anthropic's Messages API."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from gateway.formats.anthropic import blocks
from gateway.formats.api_messages import ROLES, block_of, by_speaker, message_of
from gateway.formats.errors import SourceError
from gateway.formats.json_document import JsonDocument
from gateway.formats.json_lines import Json, Lines, time_of
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Header, Message, Step, Title, Transcript, digest_of
from gateway.formats.turns import Turns

_EXAMINED = 50  # How many messages are searched for signs of another format.
_REMINDER = re.compile(r"\s*<(system-reminder|environment_details)>.*</\1>\s*", re.DOTALL)
_ABOUT_TOOLS = re.compile("tool|function", re.IGNORECASE)
_SERVER_TOOL = re.compile(r"\w+_tool_(use|result)")  # Anthropic's own blocks, for the tools that its servers run.


class Entries:
    """The messages of a list, each with its line. One with no id gets its number and a digest of the list so far."""

    def __init__(self, file: SourceFile, rows: Iterable[tuple[int, object]], number: int = 0, digest: str = "") -> None:
        self._file, self._rows = file, rows
        # While a message is being given, these two stand for those that came before it.
        self.number, self.digest = number, digest

    def __iter__(self) -> Iterator[tuple[int, Json]]:
        unnamed_calls: list[str] = []
        for line, value in self._rows:
            digest, number = self.digest, self.number + 1
            if not isinstance(value, dict):
                self._file.skip(line, f"message {number} is not a JSON object")
            elif "role" not in value:
                self._file.unknown_kinds[str(value.get("type", "no role"))] += 1
            elif isinstance(value["role"], str) and value["role"] not in ROLES:
                self._file.unknown_kinds[f"role {value['role']}"] += 1
            else:
                digest = digest_of([digest, value])
                try:
                    yield line, message_of(value, f"m{number}-{digest[:8]}", unnamed_calls)
                except msgspec.ValidationError as error:
                    self._file.skip(line, f"bad message {number}: {error}")
            self.digest, self.number = digest, number


def recognises(file: SourceFile) -> bool:
    opening: list[object] = []
    with suppress(SourceError):  # Reading reports the damage, after it has stored what comes before.
        for _, row in islice(_rows(SourceFile(file.path)), _EXAMINED):
            opening.append(row)
            if not _is_message(opening[0]):
                return False
    return bool(opening) and not any(map(_is_foreign, opening))


def read(file: SourceFile) -> list[Transcript]:
    header = header_of(file)
    return [Transcript(header, lambda state: _steps(file, header.created_at, state))]


def header_of(file: SourceFile) -> Header:
    """The list has no id, so one is made from what stays the same when the file grows or moves."""
    opening = []
    with suppress(SourceError):
        for _, row in _rows(SourceFile(file.path)):
            opening.append(row)
            if not isinstance(row, dict) or row.get("role") not in ("system", "developer"):
                break
    session_id = "openai-" + digest_of([file.path.name.partition(".json")[0], opening])
    return Header("openai", 1, session_id, max(0, file.path.stat().st_mtime_ns // 1_000_000), dated=False)


def _rows(file: SourceFile) -> Iterable[tuple[int, object]]:
    document = JsonDocument(file)
    with suppress(SourceError):  # It may be the first of many lines that is bad.
        if document.find_list():
            return document
    return file.lines() if "role" in document.fields or file.first else ()


def _is_message(first: object) -> bool:
    match first:
        case {"source": {"kind": _}}:  # These are DeepSeek Harness messages, whose blocks would be misread.
            return False
        case {"role": str(role), **fields} if role in ROLES:
            return any(key in fields for key in ("content", "tool_calls", "function_call"))
    return False


def _is_foreign(row: object) -> bool:
    """Many libraries have `role` and `content` too, but their own blocks for text, tool calls and results."""
    content = row.get("content") if isinstance(row, dict) else None
    for part in content if isinstance(content, list) else ():
        match part:
            case {"type": "tool_result"} if "tool_use_id" not in part:
                return True
            case {"type": str(kind)} if kind != "text" and (
                _SERVER_TOOL.fullmatch(kind) or not _ABOUT_TOOLS.search(kind)
            ):
                continue
            case dict() if part and block_of(part)["type"] == "data":
                return True
    return False


def _steps(file: SourceFile, saved_at: int, state: Json | None) -> Iterator[Step]:
    rows = file.lines(state["place"]) if state else _rows(file)
    entries = Entries(file, rows, state["number"], state["digest"]) if state else Entries(file, rows)
    fields = rows.fields if isinstance(rows, JsonDocument) else {}
    if isinstance(system := fields.get("system"), str | list) and system:
        yield Message(1, {"id": "system", "role": "system", "content": blocks(system), "time": saved_at})
    line, turns = 1, Turns()
    for line, entry in entries:
        if isinstance(rows, Lines) and not turns.open_calls:
            yield Bookmark(line, {"place": rows.place, "number": entries.number, "digest": entries.digest})
        entry["time"] = time_of(entry.get("meta", {})) or saved_at
        for message in by_speaker(entry, lambda text: bool(_REMINDER.fullmatch(text))):
            yield from turns.add(line, message)
    if isinstance(title := fields.get("title"), str):
        yield Title(1, title)
    yield from turns.end_of_file(line)
