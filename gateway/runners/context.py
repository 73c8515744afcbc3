"""What a model or an agent is told of the conversation."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from gateway.runners.fitting import Fitted, fit, is_summary, longest_message
from gateway.runners.turn import RunningTurn, TurnFailure
from gateway.sessions.attachments import Attachments
from gateway.sessions.model_attachments import ModelAttachments
from gateway.sessions.outages import through_outages
from persistence.blobs import BlobStore
from persistence.schema.messages import Block, Message, Reasoning, Text, ToolResult, WithUrl, decode_message
from projections.context import placeholder, shows_attachments, text_of_content
from projections.context_rows import context_bodies
from projections.exchanges import old_reply_ids
from projections.index import SessionIndex, View
from projections.token_estimate import Estimate

_PATIENCE_SECONDS = 60  # for which a failing store is waited out before the turn fails
_ESTIMATE = Estimate(openai=True)  # These messages are still as stored, with reasoning that will not be sent.


class ContextTail(NamedTuple):
    """The newest messages of a context as they are stored, after the system messages and the summary that open it."""

    seq: int
    messages: list[Message]
    is_whole: bool
    old_reply: list[Message]  # During a retry these end the context, but are not to be sent.


async def read_before(index: SessionIndex, blobs: BlobStore, turn: RunningTurn, prompt: Message, budget: int) -> Fitted:
    """The context without the prompt, which is sent apart and so takes none of the budget."""
    tail = await read_tail(index, turn, budget, times=2)
    stored = [replace(one, content=[]) if one.id == prompt.id else one for one in tail.messages]
    fitted = await asyncio.to_thread(fit, await as_sent(blobs, turn, stored), budget, is_whole=tail.is_whole)
    return fitted._replace(messages=[one for one in fitted.messages if one.id != prompt.id])


async def read_prompt(index: SessionIndex, blobs: BlobStore, turn: RunningTurn) -> Message:
    """The prompt that the turn answers, whole however long it is."""

    async def read(view: View) -> Message:
        async with context_bodies(view, newest_first=True) as bodies:
            async for body in bodies:
                if (message := decode_message(body)).is_prompt:
                    return message
        raise TurnFailure("There is no prompt to answer")

    prompt = await through_outages(lambda: index.read(turn.log, read), _PATIENCE_SECONDS)
    return (await as_sent(blobs, turn, [prompt]))[0]


async def read_tail(index: SessionIndex, turn: RunningTurn, budget: int, times: int = 1) -> ContextTail:
    """Read back until there is enough to fill `budget` so many times."""

    def tokens_of(message: Message) -> int:
        return min(_ESTIMATE.of(message), longest_message(budget))

    async def read(view: View) -> ContextTail:
        old_ids, old_reply, newest, room = await old_reply_ids(view), [], [], budget * times
        async with context_bodies(view, newest_first=True, with_old_reply=True) as bodies:
            async for body in bodies:
                if (message := decode_message(body)).id in old_ids:
                    old_reply.append(message)
                elif room < 0:
                    break
                else:
                    newest.append(message)
                    room -= tokens_of(message)
            else:
                return ContextTail(view.seq, newest[::-1], True, old_reply[::-1])
        # The summary, if there is one, is the first message after the leading system messages.
        system = await _opening(view, budget, tokens_of, only_system=True)
        opening = await _opening(view, budget, tokens_of, only_system=False)
        ids = {message.id for message in newest}
        earlier = [one for one in (*system, *filter(is_summary, opening[-1:])) if one.id not in ids]
        return ContextTail(view.seq, earlier + newest[::-1], opening[-1].id in ids, old_reply[::-1])

    return await through_outages(lambda: index.read(turn.log, read), _PATIENCE_SECONDS)


async def _opening(view: View, room: int, tokens_of: Callable[[Message], int], *, only_system: bool) -> list[Message]:
    """Reads from the start until the room is used up, or until it has read one message that is not a system message."""
    messages = []
    async with context_bodies(view, only_system=only_system) as bodies:
        async for body in bodies:
            messages.append(message := decode_message(body))
            if (room := room - tokens_of(message)) < 0 or message.role != "system":
                break
    return messages


async def as_sent(blobs: BlobStore, turn: RunningTurn, stored: list[Message]) -> list[Message]:
    """With their attachments, and without reasoning. What is sent as text becomes text, to be counted and clipped."""

    async def with_attachments() -> list[Message]:
        attachments = ModelAttachments(Attachments(blobs, turn.log))
        for message in stored:
            attachments.note(message)
        await attachments.measure()
        return [await attachments.in_message(message) for message in stored]

    messages = await through_outages(with_attachments, _PATIENCE_SECONDS)
    return await asyncio.to_thread(list, map(_message_as_sent, messages))


def _message_as_sent(message: Message) -> Message:
    blocks = (block for block in message.content if type(block) is not Reasoning)
    return replace(message, content=[_block_as_sent(block, shows_attachments(message)) for block in blocks])


def _block_as_sent(block: Block, shows_attachment: bool) -> Block:
    if isinstance(block, ToolResult):
        return replace(block, content=[_block_as_sent(one, False) for one in block.content])
    if isinstance(block, WithUrl) and not shows_attachment:
        return placeholder(block)
    text = text_of_content(block)
    return block if text is None else Text(text)
