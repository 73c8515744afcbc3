"""The text that a search looks in, and which part of a conversation each piece of it is."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

import orjson
from msgspec import UNSET

from persistence.schema.messages import Block, Message, Reasoning, Text, ToolCall, ToolResult

Part = Literal["prompt", "reply", "reasoning", "tool-call", "tool-result", "context", "summary", "title"]
PARTS: tuple[Part, ...] = get_args(Part)
# A search that names no parts looks in the history's text blocks.
NARROW_PARTS: tuple[Part, ...] = "prompt", "reply", "tool-result", "context", "summary"

Passage = tuple[Part, str]


def passages(message: Message) -> list[Passage]:
    """The text of a message of the history, a block at a time."""
    return _passages(message.content, _part_of_text(message))


def may_be_summaries(context: list[Message]) -> list[Message]:
    """Where a compaction marks its summary, its other messages are the tool's instructions, given again."""
    return [message for message in context if _part_of_text(message) == "summary"] or context


def summary_passages(message: Message) -> list[Passage]:
    """The text of a message that a compaction put in the context, and that is not in the history."""
    return [("summary", block.text) for block in message.content if type(block) is Text]


def _part_of_text(message: Message) -> Part:
    if message.source is not UNSET and message.source["kind"] == "compaction":
        return "summary"
    if message.role == "assistant":
        return "reply"
    if message.role == "tool":
        return "tool-result"
    return "prompt" if message.is_prompt else "context"


def _passages(blocks: Iterable[Block], part_of_text: Part) -> list[Passage]:
    found: list[Passage] = []
    for block in blocks:
        if type(block) is Text:
            found.append((part_of_text, block.text))
        elif type(block) is ToolResult:
            found += _passages(block.content, "tool-result")
        elif type(block) is ToolCall:
            found.append(("tool-call", f"{block.name} {decoded_arguments(block.arguments)}"))
        elif type(block) is Reasoning:
            found.append(("reasoning", block.text))
    return found


def decoded_arguments(arguments: str) -> str:
    """JSON without its quotes, brackets and escapes: `key: value`, a line for each key. Other text stays as it is."""
    try:
        waiting: list[Any] = [orjson.loads(arguments)]
    except orjson.JSONDecodeError:
        return arguments
    pieces = []
    while waiting:  # Arguments may be nested more deeply than Python can recurse.
        value = waiting.pop()
        if type(value) is dict:
            for key in reversed(value):
                waiting += value[key], f"\n{key}:"
        elif type(value) is list:
            waiting += reversed(value)
        else:
            pieces.append(value if type(value) is str else orjson.dumps(value).decode())
    return " ".join(pieces).removeprefix("\n")
