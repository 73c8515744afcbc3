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
from persistence.schema.messages import Block, Data, File, Message, Reasoning, Text, ToolResult, WithUrl, decode_message
from projections.block_text import text_in_file, text_of_data
from projections.context import placeholder, shows_attachments
from projections.context_rows import context_bodies
from projections.exchanges import old_reply_ids
from projections.index import SessionIndex, View
from projections.token_estimate import Estimate

_PATIENCE_SECONDS = 60  # for which a failing store is waited out before the turn fails
_ESTIMATE = Estimate(openai=True)


class ContextEnd(NamedTuple):
    """The newest messages of a context as they are stored, after the system messages and the summary that open it."""

    seq: int
    messages: list[Message]
    is_whole: bool
    old_reply: list[Message]  # During a retry these end the context, but are not to be sent.


async def read_for_turn(index: SessionIndex, blobs: BlobStore, turn: RunningTurn, max_tokens: int) -> Fitted:
    """The messages to send, with their attachments and without reasoning. `max_tokens` must be at least 256."""
    end = await read_end(index, turn, max_tokens)
    return await asyncio.to_thread(fit, await to_send(blobs, turn, end.messages), max_tokens, is_whole=end.is_whole)


async def read_prompt(index: SessionIndex, blobs: BlobStore, turn: RunningTurn) -> Message:
    """The prompt that the turn answers, whole however long it is."""

    async def read(view: View) -> Message:
        async with context_bodies(view, newest_first=True) as bodies:
            async for body in bodies:
                if (message := decode_message(body)).is_prompt:
                    return message
        raise TurnFailure("There is no prompt to answer")

    (prompt,) = await to_send(
        blobs, turn, [await through_outages(lambda: index.read(turn.log, read), _PATIENCE_SECONDS)]
    )
    return prompt


async def read_end(index: SessionIndex, turn: RunningTurn, max_tokens: int, times: int = 1) -> ContextEnd:
    """Read back until there is enough to fill `max_tokens` so many times."""

    def tokens_of(message: Message) -> int:
        return min(_ESTIMATE.of(message), longest_message(max_tokens))

    async def read(view: View) -> ContextEnd:
        old_ids, old_reply, newest, room = await old_reply_ids(view), [], [], max_tokens * times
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
                return ContextEnd(view.seq, newest[::-1], True, old_reply[::-1])
        system = await _first(view, max_tokens, tokens_of, only_system=True)
        opening = await _first(view, max_tokens, tokens_of, only_system=False)
        ids = {message.id for message in newest}
        earlier = [one for one in (*system, *filter(is_summary, opening[-1:])) if one.id not in ids]
        return ContextEnd(view.seq, earlier + newest[::-1], opening[-1].id in ids, old_reply[::-1])

    return await through_outages(lambda: index.read(turn.log, read), _PATIENCE_SECONDS)


async def _first(view: View, room: int, tokens_of: Callable[[Message], int], *, only_system: bool) -> list[Message]:
    """The first system messages, as far as the first other message unless `only_system`."""
    messages = []
    async with context_bodies(view, only_system=only_system) as bodies:
        async for body in bodies:
            messages.append(message := decode_message(body))
            if (room := room - tokens_of(message)) < 0 or message.role != "system":
                break
    return messages


async def to_send(blobs: BlobStore, turn: RunningTurn, stored: list[Message]) -> list[Message]:
    async def with_attachments() -> list[Message]:
        attachments = ModelAttachments(Attachments(blobs, turn.log))
        for message in stored:
            attachments.note(message)
        await attachments.measure()
        return [_plain(await attachments.in_message(message)) for message in stored]

    return await through_outages(with_attachments, _PATIENCE_SECONDS)


def _plain(message: Message) -> Message:
    """Reasoning is not sent. What is sent as text becomes that text now, so that it can be counted and clipped."""
    return replace(message, content=[_opened(one, message) for one in message.content if type(one) is not Reasoning])


def _opened(block: Block, message: Message) -> Block:
    if isinstance(block, WithUrl) and not shows_attachments(message):
        return placeholder(block)
    if isinstance(block, File) and (text := text_in_file(block)) is not None:
        return Text(f"{placeholder(block).text}\n{text}")
    if isinstance(block, ToolResult):
        inner = [placeholder(one) if isinstance(one, WithUrl) else _opened(one, message) for one in block.content]
        return replace(block, content=inner)
    return Text(text_of_data(block)) if isinstance(block, Data) else block
