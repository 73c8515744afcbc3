"""Making the model's context fit to send."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol, cast

from msgspec.structs import replace

from persistence.schema.events import encode
from persistence.schema.messages import (
    Block,
    Data,
    File,
    Image,
    Message,
    Text,
    ToolCall,
    ToolResult,
    WithUrl,
    missing_result,
)
from persistence.schema.shapes import Object
from projections.block_text import text_in_file, text_of_data

_IMAGE_TYPES = "image/png", "image/jpeg", "image/gif", "image/webp"


class Output(Protocol):
    """A list in which None stands for no item."""

    def __len__(self) -> int: ...

    def append(self, item: Any, /) -> None: ...

    def __setitem__(self, index: int, item: Any, /) -> None: ...


@dataclass(slots=True)
class _Call:
    """A tool call that may yet be answered."""

    id: str
    message_id: str
    index: int  # of its block
    answered: bool = False
    place: int | None = None  # that is kept in the output for its result


class Fitter(ABC):
    """Takes messages one at a time, and puts out a result for every tool call and no result that lacks a call.

    A call's result is the first one after it. Where an id is reused, the latest open call takes it. That may come much
    later or never, so a call keeps a place in the output, and no message has to be held back.
    """

    def __init__(self, output: Output) -> None:
        self._output = output
        self._open: dict[str, list[_Call]] = {}

    @classmethod
    def fit(cls, messages: Iterable[Message]) -> list[Any]:
        output: list[Any] = []
        fitter = cls(output)
        for message in messages:
            fitter.add(message)
        fitter.finish()
        return [item for item in output if item is not None]

    @abstractmethod
    def add(self, message: Message) -> None: ...

    def finish(self) -> None:
        for call in chain.from_iterable(self._open.values()):
            self._put_result(call, missing_result(call.id, started=True))

    @abstractmethod
    def _put_result(self, call: _Call, result: ToolResult) -> None: ...

    def _pair(self, message: Message) -> tuple[list[_Call], dict[int, _Call]]:
        """The calls that the message makes, and those that it answers, by the index of the block that does."""
        made, answered = [], {}
        for index, block in enumerate(message.content):
            if isinstance(block, ToolCall):
                made.append(call := _Call(block.id, message.id, index))
                self._open.setdefault(block.id, []).append(call)
            elif isinstance(block, ToolResult) and block.call_id in self._open:
                call = answered[index] = self._open[block.call_id].pop()
                call.answered = True
                if not self._open[block.call_id]:
                    del self._open[block.call_id]
        return made, answered

    def _keep_places(self, calls: Iterable[_Call]) -> None:
        for call in calls:
            call.place = len(self._output)
            self._output.append(None)


class Native(Fitter):
    """Our own messages. A missing result goes after the tool messages that follow its call."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._unplaced: list[_Call] = []

    def add(self, message: Message) -> None:
        if message.role != "tool":
            self._place_open_calls()
        made, answered = self._pair(message)
        self._unplaced += made
        kept = [b for i, b in enumerate(message.content) if not isinstance(b, ToolResult) or i in answered]
        if len(kept) == len(message.content):
            self._output.append(message)
        elif kept:
            self._output.append(replace(message, content=kept))

    def finish(self) -> None:
        self._place_open_calls()
        super().finish()

    def _place_open_calls(self) -> None:
        if self._unplaced:
            self._keep_places(call for call in self._unplaced if not call.answered)
            self._unplaced = []

    def _put_result(self, call: _Call, result: ToolResult) -> None:
        assert call.place is not None
        result_id = hashlib.sha256(encode([call.message_id, call.index])).hexdigest()[:24]
        self._output[call.place] = Message(result_id, "tool", [result])


class OpenAI(Fitter):
    """Chat Completions messages. That API wants each result directly after its call, and has no place for reasoning."""

    def add(self, message: Message) -> None:
        made, answered = self._pair(message)
        role = "user" if message.role == "tool" else message.role  # Results go with their calls; this is the rest.
        parts = _parts(message.content, attachments=shows_attachments(message))
        if parts and not (made and role == "assistant"):
            self._output.append({"role": role, "content": _content(parts)})
            parts = []
        if made:
            tool_calls = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.content
                if isinstance(call, ToolCall)
            ]
            content = _content(parts) if parts else None
            self._output.append({"role": "assistant", "content": content, "tool_calls": tool_calls})
            self._keep_places(made)
        for index, call in answered.items():
            self._put_result(call, cast(ToolResult, message.content[index]))

    def _put_result(self, call: _Call, result: ToolResult) -> None:
        assert call.place is not None
        content = _content(_parts(result.content, attachments=False))
        self._output[call.place] = {"role": "tool", "tool_call_id": call.id, "content": content}


def as_openai(messages: list[Message]) -> list[Object]:
    return OpenAI.fit(messages)


def shows_attachments(message: Message) -> bool:
    """Chat Completions takes images and files from the user alone, and not even inside a tool's result."""
    return message.role in ("user", "tool")


def placeholder(block: WithUrl) -> Text:
    return Text("[image]" if isinstance(block, Image) else f"[file: {block.name or block.media_type}]")


def _parts(blocks: Iterable[Block], *, attachments: bool) -> list[Object]:
    parts: list[Object] = []
    for block in blocks:
        if isinstance(block, Text):
            parts.append({"type": "text", "text": block.text})
        elif isinstance(block, Data):
            parts.append({"type": "text", "text": text_of_data(block)})
        elif isinstance(block, WithUrl):
            parts.append(_attachment_part(block) if attachments else {"type": "text", "text": placeholder(block).text})
    return parts


def text_of_content(block: Block) -> str | None:
    """Of a `data` block, or of a file that holds text. None for any other."""
    if isinstance(block, File) and (text := text_in_file(block)) is not None:
        return f"{placeholder(block).text}\n{text}"
    return text_of_data(block) if isinstance(block, Data) else None


def _attachment_part(block: WithUrl) -> Object:
    """Few servers take a `file` part, so it is used only for what is neither an image nor text. It holds no link."""
    if isinstance(block, Image) or block.media_type in _IMAGE_TYPES:
        return {"type": "image_url", "image_url": {"url": block.url}}
    if not block.url.startswith("data:"):
        return {"type": "text", "text": f"{placeholder(block).text}({block.url})"}
    if (text := text_of_content(block)) is not None:
        return {"type": "text", "text": text}
    return {"type": "file", "file": {"filename": block.name or "file", "file_data": block.url}}


def _content(parts: list[Object]) -> str | list[Object]:
    # Plain strings are what every compatible server accepts.
    return "\n\n".join(part["text"] for part in parts) if all(part["type"] == "text" for part in parts) else parts
