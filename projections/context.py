"""Reading the model's context, and making it fit to send."""

import hashlib
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from persistence.schema.events import encode
from persistence.schema.messages import (
    Block,
    Data,
    Image,
    Message,
    Text,
    ToolCall,
    ToolResult,
    decode_message,
    missing_result,
)
from persistence.schema.shapes import Object
from persistence.store import Log
from projections.index import SessionIndex, View

_Place = tuple[int, int]  # of a block: its message's index, then its own


async def read_context(index: SessionIndex, log: Log) -> tuple[int, list[Message]]:
    """The context as it is stored, and the seq at which it was read."""

    async def read(view: View) -> tuple[int, list[Message]]:
        if view.listing.fault:
            raise view.listing.fault.error()
        assert view.rows
        return view.seq, [decode_message(body) async for bodies in view.rows.context() for body in bodies]

    return await index.read(log, read)


def paired(messages: list[Message]) -> list[Message]:
    """The messages with a result for every tool call, and no result that lacks a call."""
    answers = _answers(messages)
    used = set(answers.values())
    fit: list[Message] = []
    missing: list[Message] = []
    for at, message in enumerate(messages):
        if message.role != "tool":
            fit += missing
            missing = []
        kept = [b for i, b in enumerate(message.content) if not isinstance(b, ToolResult) or (at, i) in used]
        if len(kept) == len(message.content):
            fit.append(message)
        elif kept:
            fit.append(replace(message, content=kept))
        for index, call in _calls(message):
            if (at, index) not in answers:
                result_id = hashlib.sha256(encode([message.id, index])).hexdigest()[:24]
                missing.append(Message(result_id, "tool", [missing_result(call.id, started=True)]))
    return fit + missing


def as_openai(messages: list[Message]) -> list[Object]:
    """Chat Completions messages. That API wants each result directly after its call, and has no place for reasoning."""
    answers = _answers(messages)
    sent: list[Object] = []
    for at, message in enumerate(messages):
        role = "user" if message.role == "tool" else message.role  # Results go with their calls; this is the rest.
        parts = _parts(message.content, images=role == "user")
        calls = list(_calls(message))
        if parts and not (calls and role == "assistant"):
            sent.append({"role": role, "content": _content(parts)})
            parts = []
        if not calls:
            continue
        tool_calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for _, call in calls
        ]
        sent.append({"role": "assistant", "content": _content(parts) if parts else None, "tool_calls": tool_calls})
        for index, call in calls:
            place = answers.get((at, index))
            result = messages[place[0]].content[place[1]] if place else missing_result(call.id, started=True)
            assert isinstance(result, ToolResult)
            content = _content(_parts(result.content, images=False))
            sent.append({"role": "tool", "tool_call_id": call.id, "content": content})
    return sent


def _calls(message: Message) -> Iterator[tuple[int, ToolCall]]:
    return ((index, block) for index, block in enumerate(message.content) if isinstance(block, ToolCall))


def _answers(messages: list[Message]) -> dict[_Place, _Place]:
    """Each answered call's result: the first one after it. Where an id is reused, the latest open call takes it."""
    waiting: dict[str, list[_Place]] = {}
    answers = {}
    for at, message in enumerate(messages):
        for index, block in enumerate(message.content):
            if isinstance(block, ToolCall):
                waiting.setdefault(block.id, []).append((at, index))
            elif isinstance(block, ToolResult) and waiting.get(block.call_id):
                answers[waiting[block.call_id].pop()] = (at, index)
    return answers


def _parts(blocks: Iterable[Block], *, images: bool) -> list[Object]:
    parts: list[Object] = []
    for block in blocks:
        if isinstance(block, Text):
            parts.append({"type": "text", "text": block.text})
        elif isinstance(block, Data):
            parts.append({"type": "text", "text": encode(block.value).decode()})
        elif isinstance(block, Image):
            image = {"type": "image_url", "image_url": {"url": block.url}}
            parts.append(image if images else {"type": "text", "text": "[image]"})
    return parts


def _content(parts: list[Object]) -> str | list[Object]:
    # Plain strings are what every compatible server accepts.
    return "\n\n".join(part["text"] for part in parts) if all(part["type"] == "text" for part in parts) else parts
