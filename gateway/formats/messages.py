"""Builds messages and their blocks in the gateway's shape."""

import msgspec

from gateway.formats.json_lines import Json
from gateway.formats.steps import digest_of
from persistence.schema.shapes import ID_LENGTH


def said(id: str, role: str, content: list[Json], time: int | None, source: str | None = None) -> Json:
    """A message. Text that no person typed as a request has a `source`."""
    message: Json = {"id": fitted(id), "role": role, "content": content}
    if time is not None:
        message["time"] = time
    return message | {"source": {"kind": source}} if source else message


def text_blocks(text: str | None, kind: str = "text") -> list[Json]:
    return [{"type": kind, "text": text}] if text else []


def tool_call(id: str, name: str, arguments: object) -> Json:
    """`arguments` is a value, or its JSON text."""
    text = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
    return {"type": "tool-call", "id": fitted(id), "name": name, "arguments": text}


def tool_result(call_id: str, content: list[Json], *, failed: bool) -> Json:
    block = {"type": "tool-result", "callId": fitted(call_id), "content": content}
    return block | {"isError": True} if failed else block


def fitted(id: str) -> str:
    """An id that is short enough for the gateway. Some model servers put a whole signature in a call's id."""
    return id if len(id) <= ID_LENGTH else f"{id[:100]}-{digest_of(id)}"
