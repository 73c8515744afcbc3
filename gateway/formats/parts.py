"""The parts of a message as the Markdown and HTML exports show them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from gateway.rendering.thinking import split_reasoning
from persistence.schema.events import encode
from persistence.schema.messages import Block, Data, Reasoning, Text, ToolCall, ToolResult, WithUrl, flatten

_ANSI_ESCAPE = re.compile(
    r"""
    (?:\x1b\[|\x9b) [0-?]*+ [ -/]*+ [@-~]?  # colours and movements
    | \x1b[]PX^_] [^\x07\x1b\n]*+ (?:\x07|\x1b\\)  # titles and links
    | \x1b [ -/]*+ [0-~]?
    """,
    re.VERBOSE,
)


@dataclass
class Typed:
    """What a person or a program wrote to the model. It is not Markdown."""

    text: str


@dataclass
class Code:
    """A tool's input or output, or data."""

    text: str
    language: str = ""


@dataclass
class Step:
    """A tool call and its result. Either may be missing."""

    call: ToolCall | None
    result: ToolResult | None = None

    @property
    def title(self) -> str:
        if self.call is None:
            assert self.result
            return f"Tool {'error' if self.result.is_error else 'result'} ({self.result.call_id})"
        return f"Tool call: {self.call.name}"

    @property
    def outcome(self) -> str:
        """What to say between the input and the output. It is empty if the title says enough."""
        if not (self.call and self.result):
            return ""
        return "Error" if self.result.is_error else "Result"

    @property
    def input(self) -> list[Code]:
        return [Code(text)] if self.call and (text := _readable(self.call.arguments)) else []

    @property
    def output(self) -> list["Part"]:
        return list(parts_of(flatten(self.result.content), "tool")) if self.result else []


Part = Text | Reasoning | Typed | Code | Step | WithUrl  # The first two are Markdown.


def parts_of(blocks: Iterable[Block], role: str) -> Iterator[Part]:
    for block in blocks:
        match block:
            case ToolCall():
                yield Step(block)
            case ToolResult():
                yield Step(None, block)
            case Data():
                yield Code(encode(block.value).decode(), "json")
            case Text() | Reasoning():
                yield from _texts(block, role)
            case _:
                yield block


def _texts(block: Text | Reasoning, role: str) -> list[Part]:
    text = block.text if role == "assistant" else _ANSI_ESCAPE.sub("", block.text)
    if not text.strip():
        return []
    if role == "tool":
        return [Code(text.rstrip("\r\n"))]
    if isinstance(block, Text) and role != "assistant":
        return [Typed(text)]
    is_reasoning = isinstance(block, Reasoning)
    return [(Reasoning if is_reasoning or part.is_reasoning else Text)(part.text) for part in split_reasoning(text)]


def _readable(arguments: str) -> str:
    """A line for each argument. Text loses its quotes and escapes, so that a command or a patch reads as one."""
    try:
        values = msgspec.json.decode(arguments, type=dict[str, msgspec.Raw])
        texts = {name: _unquoted(bytes(value)) for name, value in values.items()}
    except (msgspec.DecodeError, RecursionError):
        return arguments if arguments.strip() else ""
    return "\n".join(
        f"{name}:\n  " + text.rstrip("\n").replace("\n", "\n  ") if "\n" in text else f"{name}: {text}"
        for name, text in texts.items()
    )


def _unquoted(value: bytes) -> str:
    return (value.startswith(b'"') and msgspec.json.decode(value, type=str)) or value.decode()
