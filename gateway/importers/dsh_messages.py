"""DeepSeek Harness messages and streamed chunks, in the gateway's shape."""

from collections import defaultdict
from typing import Any

import msgspec

from gateway.importers.steps import Json


class _Message(msgspec.Struct):
    content: list[Json]
    id: str | None = None
    source: Json | None = None


class _Text(msgspec.Struct):
    text: str


class _Call(msgspec.Struct):
    id: str
    name: str
    arguments: str


class _Result(msgspec.Struct, rename="camel"):
    tool_call_id: str
    content: list[Json]
    is_error: bool = False


class _Chunk(msgspec.Struct):
    type: str
    index: int = 0
    text: str = ""
    block: Json | None = None


class _PackedChunks(msgspec.Struct):
    index: int
    texts: list[str]


def convert_message(role: str, data: Json, fallback_id: str) -> Json:
    """The message in an event's `data`. The earliest logs have no ids, and no `message` wrapper."""
    body = data.get("message", data)
    if role == "tool" and "message" not in data:
        body = {"content": [{**data, "type": "tool-result", "toolCallId": data.get("callId")}]}
    parsed = msgspec.convert(body, _Message)
    message: Json = {"id": parsed.id or fallback_id, "role": role, "content": [_block(b) for b in parsed.content]}
    if parsed.source is not None:
        message["source"] = parsed.source
    if data.get("interrupted") is True:
        message["interrupted"] = True
    if (meta := data.get("meta")) is not None:
        message["meta"] = meta if isinstance(meta, dict) else {"value": meta}
    match data.get("error"), message["content"]:
        case {"code": str(code)}, [{"type": "tool-result"} as result]:
            result["code"] = code
    return message


def _block(block: Json) -> Json:
    match kind := block.get("type"):
        case "text" | "reasoning":
            return {"type": kind, "text": msgspec.convert(block, _Text).text}
        case "tool-call":
            return {"type": kind, **msgspec.structs.asdict(msgspec.convert(block, _Call))}
        case "tool-result":
            result = msgspec.convert(block, _Result)
            content = [_block(inner) for inner in result.content]
            return {"type": kind, "callId": result.tool_call_id, "content": content, "isError": result.is_error}
    # Images too: the log only refers to an attachment that is stored elsewhere.
    return {"type": "data", "value": block}


class Draft:
    """One attempt at a reply, as far as it was streamed. Tool calls are left out: they were never run."""

    def __init__(self, message_id: str, time: int | None, step: object) -> None:
        self.step = step
        self.finished = False
        self._id = message_id
        self._time = time
        self._texts: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add_packed(self, kind: str, data: Json) -> None:
        packed = msgspec.convert(data, _PackedChunks)
        self._texts[packed.index, kind] += packed.texts

    def add_chunk(self, value: Any) -> None:
        chunk = msgspec.convert(value, _Chunk)
        match chunk.type, chunk.block:
            case "text-delta" | "reasoning-delta", _:
                self._texts[chunk.index, chunk.type.removesuffix("-delta")].append(chunk.text)
            case "block-end", {"type": "text" | "reasoning" as kind, "text": str(text)}:
                self._texts[chunk.index, kind] = [text]
            case "finish", _:
                self.finished = True

    def message(self) -> Json | None:
        blocks = [{"type": kind, "text": "".join(texts)} for (_, kind), texts in self._texts.items()]
        content = [block for block in blocks if block["text"].strip()]
        if not content:
            return None
        message = {"id": self._id, "role": "assistant", "content": content, "interrupted": True}
        return message if self._time is None else {**message, "time": self._time}
