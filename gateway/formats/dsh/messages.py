"""DeepSeek Harness messages and streamed chunks, in the gateway's shape."""

from collections import defaultdict
from typing import Any, Self

import msgspec

from gateway.formats.json_lines import Json, mapping
from persistence.schema.usage import reply_meta, token_count, token_usage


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


class _Record(msgspec.Struct):
    type: str
    time: int | None = None
    time0: int | None = None


def convert_message(role: str, data: Json, fallback_id: str) -> Json:
    """The message in an event's `data`. The earliest logs have no ids, and no `message` wrapper."""
    body = data.get("message", data)
    if role == "tool" and "message" not in data:
        call_id = data.get("callId")
        body = {**data, "toolCallId": call_id, "source": {"kind": "tool", "callId": call_id}}
    elif isinstance(provenance := data.get("provenance"), dict):
        body = {"source": {**provenance, "kind": "model"}, **msgspec.convert(body, Json)}
    if role == "tool" and isinstance(body, dict) and "toolCallId" in body:
        body = {**body, "content": [{**body, "type": "tool-result"}]}  # Generation 4 has no block around a result.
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


def meta_of_reply(message: Json, data: Json) -> Json:
    """The harness leaves cached tokens out of its count of the input, and counts reasoning in the output."""
    count = mapping(data.get("usage")).get
    read, written = count("cacheReadTokens"), count("cacheWriteTokens")
    usage = token_usage(
        token_count(count("inputTokens"), read, written),
        count("outputTokens"),
        cache_read=read,
        cache_write=written,
        reasoning=count("reasoningTokens"),
    )
    return reply_meta(message.get("source", {}).get("model"), usage)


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
    # This includes images, because the log only refers to a file that is stored elsewhere.
    return {"type": "data", "value": block}


class Draft:
    """One attempt at a reply, as far as it was streamed. Tool calls are left out: they were never run."""

    def __init__(self, time: int | None, step: object) -> None:
        self.step = step
        self.finished = False
        self.meta: Json = {}
        self._time = time
        self._texts: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    @classmethod
    def from_stream(cls, data: Json) -> Self | None:
        """From generation 2 on, one event holds all the chunks of an attempt."""
        draft = None
        for value in msgspec.convert(data.get("stream", []), list[Json]):
            record = msgspec.convert(value, _Record)
            draft = draft or cls(record.time0 if record.time is None else record.time, data.get("step"))
            if record.type == "chunk":
                draft.add_chunk(value.get("chunk"))
            else:
                draft.add_packed(record.type, value)
        return draft

    def add_packed(self, kind: str, data: Json) -> None:
        if kind in ("text-chunks", "reasoning-chunks"):
            packed = msgspec.convert(data, _PackedChunks)
            self._texts[packed.index, kind.removesuffix("-chunks")] += packed.texts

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
        # The id comes from the first chunk's time, because a migration does not change that.
        message: Json = {"id": f"dsh-{self._time or 0}", "role": "assistant", "content": content, "interrupted": True}
        if self.meta:
            message["meta"] = self.meta
        return message if self._time is None else {**message, "time": self._time}
