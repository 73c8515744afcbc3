"""Messages and their blocks."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from persistence.errors import Unsupported
from persistence.schema.shapes import Id, Object, Shape, Time

Role = Literal["system", "user", "assistant", "tool"]


class _Block(Shape, kw_only=True, tag_field="type"):
    meta: Object | UnsetType = UNSET


class Text(_Block, tag="text"):
    text: str


class Reasoning(_Block, tag="reasoning"):
    text: str


class ToolCall(_Block, tag="tool-call"):
    id: Id
    name: str
    arguments: str


class ToolResult(_Block, tag="tool-result"):
    call_id: Id
    content: list[Block]
    is_error: bool | UnsetType = UNSET
    code: str | UnsetType = UNSET


class Image(_Block, tag="image"):
    url: str


class File(_Block, tag="file"):
    url: str
    media_type: str
    name: str | UnsetType = UNSET


class Data(_Block, tag="data"):
    value: Any


Block = Text | Reasoning | ToolCall | ToolResult | Image | File | Data
WithUrl = Image | File


class _Annotations(Shape, kw_only=True):
    source: Object | UnsetType = UNSET
    time: Time | UnsetType = UNSET
    interrupted: bool | UnsetType = UNSET
    meta: Object | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.source is not UNSET and not isinstance(self.source.get("kind"), str):
            raise ValueError("`source` needs a `kind` that is a string")


class Message(_Annotations):
    """A message as it is stored and returned."""

    id: Id
    role: Role
    content: list[Block]

    @property
    def is_prompt(self) -> bool:
        return self.role == "user" and (self.source is UNSET or self.source["kind"] == "user")


class NewMessage(_Annotations):
    """A message as it may be sent: a missing id is generated, and a string becomes one text block."""

    role: Role
    content: str | list[Block]
    id: Id | UnsetType = UNSET

    def complete(self) -> Message:
        return Message(
            new_id() if self.id is UNSET else self.id,
            self.role,
            [Text(self.content)] if isinstance(self.content, str) else self.content,
            source=self.source,
            time=self.time,
            interrupted=self.interrupted,
            meta=self.meta,
        )


_decode_message = msgspec.json.Decoder(Message).decode


def decode_message(text: bytes | msgspec.Raw) -> Message:
    """Read a message that an index holds. Its writer checked it, but may have been a replica of a later release."""
    try:
        return _decode_message(text)
    except msgspec.ValidationError as error:
        raise Unsupported(f"a message needs a newer release: {error}") from None


def new_id() -> str:
    return secrets.token_hex(12)


def flatten(blocks: Iterable[Block]) -> list[Block]:
    """The blocks in order, with the content of each tool result in its place."""
    flat: list[Block] = []
    for block in blocks:
        if type(block) is ToolResult:
            flat += flatten(block.content)
        else:
            flat.append(block)
    return flat


def texts(blocks: Iterable[Block]) -> list[str]:
    """The text of each text block, those inside tool results too."""
    found = []
    for block in blocks:
        if type(block) is Text:
            found.append(block.text)
        elif type(block) is ToolResult:
            found += texts(block.content)
    return found


def missing_result(call_id: str, *, started: bool) -> ToolResult:
    """The error result that stands in for one that never came."""
    if started:
        code, text = "outcome_unknown", "No result was recorded. The tool may or may not have taken effect."
    else:
        code, text = "not_started", "The turn ended before this tool was started."
    return ToolResult(call_id, [Text(text)], is_error=True, code=code)
