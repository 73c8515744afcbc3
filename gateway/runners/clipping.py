"""Cutting the middle out of a message that is too long to send, and marking the cut."""

from collections.abc import Iterable

from msgspec.structs import replace

from persistence.schema.events import encode
from persistence.schema.messages import Block, Data, File, Message, Text, ToolCall, ToolResult, WithUrl
from projections.block_text import text_in_file, text_of_data
from projections.context import placeholder
from projections.token_estimate import MESSAGE_TOKENS, MISSING_RESULT_TOKENS, Estimate, FromTheEnd, tokens_in_text

_ESTIMATE = Estimate()
_MOST_CHARACTERS_A_TOKEN = 4
_FEWEST_TOKENS_A_BLOCK = 50


def tokens_in(messages: list[Message]) -> int:
    return sum(map(FromTheEnd(_ESTIMATE.of).of, reversed(messages)))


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


def as_text(blocks: Iterable[Block]) -> str:
    """Without reasoning, and with only the name of an attachment that is not text."""
    return "\n".join(filter(None, map(_text_of, blocks)))


def _text_of(block: Block) -> str:
    if isinstance(block, ToolCall):
        return f"[call of {block.name}] {block.arguments}"
    if isinstance(block, ToolResult):
        return f"[{'error' if block.is_error else 'result'}] {as_text(block.content)}"
    if isinstance(block, Data):
        return text_of_data(block)
    if isinstance(block, File) and (text := text_in_file(block)):
        return f"{placeholder(block).text}\n{text}"
    if isinstance(block, WithUrl):
        return placeholder(block).text
    return block.text if isinstance(block, Text) else ""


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
    return Text(clip_text(_text_of(block), tokens - 1))
