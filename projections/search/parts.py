"""The text that a search looks in, and which part of a conversation each piece of it is."""

import re
from collections.abc import Iterable
from typing import Literal, get_args

import orjson
from msgspec import UNSET

from persistence.schema.messages import Block, Message, Reasoning, Text, ToolCall, ToolResult

Part = Literal["prompt", "reply", "reasoning", "tool-call", "tool-result", "context", "summary", "title"]
PARTS: tuple[Part, ...] = get_args(Part)
# A search that names no parts looks in the history's text blocks.
NARROW_PARTS: tuple[Part, ...] = "prompt", "reply", "tool-result", "context", "summary"

Passage = tuple[Part, str]

_JSON_PIECE = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|([\w.+-]+)')  # a string, perhaps a key, or any other value


def passages(message: Message) -> list[Passage]:
    """The text of a message of the history, a block at a time."""
    return _passages(message.content, _part_of_text(message))


def may_be_summaries(context: list[Message]) -> list[Message]:
    """Where a compaction marks its summary, its other messages are the tool's instructions, given again."""
    return [message for message in context if _part_of_text(message) == "summary"] or context


def summary_passages(message: Message) -> list[Passage]:
    """The text of a message that a compaction put in the context, and that is not in the history."""
    return [("summary", block.text) for block in message.content if type(block) is Text]


def title_passages(title: str) -> list[Passage]:
    return [("title", title)]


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
        orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return arguments
    # The text is walked, and not the parsed value, so that numbers keep their spelling and depth does not matter.
    pieces = [
        literal or (f"\n{orjson.loads(string)}:" if colon else orjson.loads(string))
        for string, colon, literal in _JSON_PIECE.findall(arguments)
    ]
    return " ".join(pieces).removeprefix("\n")
