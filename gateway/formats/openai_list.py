"""A plain list of messages in the style of OpenAI's Chat Completions."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.formats.attached import attached
from gateway.formats.errors import SourceError
from gateway.formats.json_document import JsonDocument
from gateway.formats.json_lines import Json
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Header, Message, Step, Title, Transcript, TurnEnd, digest_of

_ROLES = {"developer": "system", "function": "tool"} | {role: role for role in ("system", "user", "assistant", "tool")}


class _Function(msgspec.Struct):
    name: str
    arguments: Any = ""
    input: str | None = None  # A custom tool has this instead.


class _Call(msgspec.Struct):
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Row(msgspec.Struct):
    role: str
    id: Any = None
    content: str | list[Json | str] | Json | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    function_call: _Function | None = None


def recognises(file: SourceFile) -> bool:
    return _is_message(next(_rows(file)[0], (0, None))[1])


def _rows(file: SourceFile) -> tuple[Iterator[tuple[int, object]], Json]:
    """The list, and what comes before it if it is inside an object."""
    document = JsonDocument(file)
    if document.find_list():
        return iter(document), document.fields
    return iter(file.lines() if file.first else ()), {}


def _is_message(first: object) -> bool:
    match first:
        case {"source": {"kind": _}}:  # These are DeepSeek Harness messages, whose blocks would be misread.
            return False
        case {"role": str(role), **fields} if role in _ROLES:
            return any(key in fields for key in ("content", "tool_calls", "function_call"))
    return False


def read(file: SourceFile) -> list[Transcript]:
    path, rows, opening = file.path, _rows(file)[0], []
    for line, row in rows:
        opening.append((line, row))
        if not isinstance(row, dict) or row.get("role") not in ("system", "developer"):
            break
    # The list has no id, so one is made from what stays the same when the file grows or moves.
    session_id = "openai-" + digest_of([path.name.partition(".json")[0], [row for _, row in opening]])
    saved_at = max(0, path.stat().st_mtime_ns // 1_000_000)

    def steps(_: Json | None) -> Iterator[Step]:
        rows, fields = _rows(file)
        return _steps(rows, fields.get("title"), saved_at, file.unknown_kinds)

    return [Transcript(Header("openai", 1, session_id, saved_at, dated=False), steps)]


def _steps(rows: Iterator[tuple[int, object]], title: object, time: int, unknown: Counter[str]) -> Iterator[Step]:
    # The step is there even with no title, so that adding a title later does not shift the other steps.
    yield Title(1, title if isinstance(title, str) else "")
    unnamed_calls: list[str] = []  # Calls with no id, whose results follow in order.
    digest = ""  # It covers all messages so far, so two conversations share ids only up to where they differ.
    for number, (line, value) in enumerate(rows, 1):
        if not isinstance(value, dict):
            raise SourceError(f"message {number} is not a JSON object", line)
        if "role" not in value or (isinstance(value["role"], str) and value["role"] not in _ROLES):
            unknown[f"role {value['role']}" if "role" in value else str(value.get("type", "no role"))] += 1
            continue
        digest = digest_of([digest, value])
        try:
            message = _message(value, f"m{number}-{digest[:8]}", unnamed_calls)
        except msgspec.ValidationError as error:
            raise SourceError(f"bad message {number}: {error}", line) from None
        if message["role"] == "user":
            yield TurnEnd(line)
        yield Message(line, message | {"time": time})


def _message(value: Json, fallback_id: str, unnamed_calls: list[str]) -> Json:
    row = msgspec.convert(value, _Row)
    parts = row.content if isinstance(row.content, list) else [row.content]
    blocks = [_block(part) for part in (*parts, row.refusal) if part]
    if _ROLES[row.role] == "tool":
        call_id = row.tool_call_id or (unnamed_calls.pop(0) if unnamed_calls else fallback_id)
        blocks = [{"type": "tool-result", "callId": call_id, "content": blocks}]
    else:
        unnamed_calls.clear()
    if row.reasoning_content:
        blocks.insert(0, {"type": "reasoning", "text": row.reasoning_content})
    calls = [*(row.tool_calls or []), *([_Call(function=row.function_call)] if row.function_call else [])]
    for index, call in enumerate(calls):
        if not (function := call.function or call.custom):
            raise msgspec.ValidationError(f"tool call {index + 1} has no `function`")
        if not call.id:
            call.id = f"{fallback_id}-{index}"
            unnamed_calls.append(call.id)
        given = function.arguments if function.input is None else function.input
        arguments = given if isinstance(given, str) else msgspec.json.encode(given).decode()
        blocks.append({"type": "tool-call", "id": call.id, "name": function.name, "arguments": arguments})
    message_id = row.id if isinstance(row.id, str) and row.id else fallback_id
    message: Json = {"id": message_id, "role": _ROLES[row.role], "content": blocks}
    if meta := {key: item for key, item in value.items() if key not in _Row.__struct_fields__ and item is not None}:
        message["meta"] = meta
    return message


def _block(part: Json | str) -> Json:
    match part:
        case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"image_url": {"url": str(url)} | str(url)}:
            return {"type": "image", "url": url}
    return attached(part) or {"type": "data", "value": part}
