"""Cutting the middle out of a message that is too long to send, and marking the cut."""

from msgspec.structs import replace

from gateway.runners.plain_text import as_text
from persistence.schema.events import encode
from persistence.schema.messages import Block, Message, Text, ToolCall, ToolResult
from projections.token_estimate import (
    MESSAGE_TOKENS,
    MISSING_RESULT_TOKENS,
    Estimate,
    NewestFirstCounter,
    tokens_in_text,
)

_ESTIMATE = Estimate()
_MOST_CHARACTERS_A_TOKEN = 4
_FEWEST_TOKENS_A_BLOCK = 50


def tokens_in(messages: list[Message]) -> int:
    return sum(map(NewestFirstCounter(_ESTIMATE.of).add, reversed(messages)))


def clip_text(text: str, tokens: int) -> str:
    """Its start and its end, within so many tokens. Too few for the mark give the mark alone."""
    if len(text) <= tokens * _MOST_CHARACTERS_A_TOKEN and tokens_in_text(text) <= tokens:
        return text
    half = max(min(len(text), tokens * _MOST_CHARACTERS_A_TOKEN) // 2, 0)
    while True:
        mark = f"\n[{len(text) - 2 * half} characters were left out here to fit the context window]\n"
        clipped = text[:half] + mark + text[len(text) - half :]
        if (size := tokens_in_text(clipped)) <= tokens or not half:
            return clipped
        half = half * tokens // size


def clip(message: Message, tokens: int) -> Message:
    """Its largest blocks are cut. If it has too many for that, it becomes one text."""
    if tokens_in([message]) <= tokens:
        return message
    room = tokens - MESSAGE_TOKENS
    calls = sum(isinstance(block, ToolCall) for block in message.content)
    clipped = replace(message, content=_clip_blocks(message.content, room - calls * MISSING_RESULT_TOKENS))
    if tokens_in([clipped]) <= tokens:
        return clipped
    if message.role == "tool":
        message = replace(message, role="user", source={"kind": "context"})
    return replace(message, content=[Text(clip_text(as_text(message.content), room - 1))])


def _clip_blocks(blocks: list[Block], room: int) -> list[Block]:
    """The smallest go first, so that what they leave of their equal shares goes to the larger ones."""
    sizes, clipped = [_ESTIMATE.of_block(block) for block in blocks], list(blocks)
    for done, index in enumerate(sorted(range(len(blocks)), key=sizes.__getitem__)):
        share = max(room // (len(blocks) - done), _FEWEST_TOKENS_A_BLOCK)
        if sizes[index] > share:
            clipped[index] = _clip_block(blocks[index], share)
        room -= _ESTIMATE.of_block(clipped[index])
    return clipped


def _clip_block(block: Block, tokens: int) -> Block:
    if isinstance(block, ToolResult):
        room = tokens - _ESTIMATE.of_block(replace(block, content=[]))
        return replace(block, content=_clip_blocks(block.content, room))
    if isinstance(block, ToolCall):  # Servers want the arguments to be a JSON object.
        return replace(block, arguments=encode({"clipped": clip_text(block.arguments, tokens // 2)}).decode())
    return Text(clip_text(as_text([block]), tokens - 1))
