"""What a model or an agent is told of the conversation."""

from typing import NamedTuple

from msgspec.structs import replace

from gateway.runners.fitting import Fitted, fit, longest_message
from gateway.runners.turn import RunningTurn
from gateway.sessions.attachments import Attachments
from gateway.sessions.model_attachments import ModelAttachments
from gateway.sessions.retry import retry
from persistence.blobs import BlobStore
from persistence.schema.messages import File, Message, Reasoning, Text, decode_message
from projections.context import context_bodies, placeholder, text_in_file
from projections.index import SessionIndex, View
from projections.token_estimate import Estimate

_PATIENCE_SECONDS = 60  # for which a failing store is waited out before the turn fails
_ESTIMATE = Estimate(openai=True)


class ContextEnd(NamedTuple):
    """The newest messages of a context as they are stored, after the system messages from before them."""

    seq: int
    messages: list[Message]
    is_whole: bool


async def read_for_turn(index: SessionIndex, blobs: BlobStore, turn: RunningTurn, max_tokens: int) -> Fitted:
    """The messages to send, with their attachments and without reasoning. `max_tokens` must be at least 256."""
    end = await read_end(index, turn, max_tokens, longest_message(max_tokens))
    return fit(await to_send(blobs, turn, end.messages), max_tokens, is_whole=end.is_whole)


async def read_end(index: SessionIndex, turn: RunningTurn, tokens: int, longest: int) -> ContextEnd:
    """Read back until there are so many tokens. A message counts for no more than it would be clipped to."""

    async def read(view: View) -> ContextEnd:
        newest, is_whole = await _read(view, tokens, longest, newest_first=True)
        system = [] if is_whole else (await _read(view, tokens, longest, only_system=True))[0]
        ids = {message.id for message in newest}
        return ContextEnd(view.seq, [*(one for one in system if one.id not in ids), *reversed(newest)], is_whole)

    return await retry(lambda: index.read(turn.log, read), _PATIENCE_SECONDS)


async def _read(view: View, tokens: int, longest: int, **which: bool) -> tuple[list[Message], bool]:
    """The messages, and whether there are no more."""
    messages: list[Message] = []
    async with context_bodies(view, **which) as bodies:
        async for body in bodies:
            if tokens < 0:
                return messages, False
            messages.append(message := decode_message(body))
            tokens -= min(_ESTIMATE.of(message), longest)
    return messages, True


async def to_send(blobs: BlobStore, turn: RunningTurn, stored: list[Message]) -> list[Message]:
    async def with_attachments() -> list[Message]:
        attachments = ModelAttachments(Attachments(blobs, turn.log))
        for message in stored:
            attachments.note(message)
        await attachments.measure()
        return [_plain(await attachments.in_message(message)) for message in stored]

    return await retry(with_attachments, _PATIENCE_SECONDS)


def _plain(message: Message) -> Message:
    """Reasoning is not sent. A file of text becomes that text, so that it can be counted and clipped."""
    blocks = (block for block in message.content if not isinstance(block, Reasoning))
    return replace(message, content=[_opened(block) if isinstance(block, File) else block for block in blocks])


def _opened(file: File) -> File | Text:
    text = text_in_file(file) if file.url.startswith("data:") else None
    return file if text is None else Text(f"{placeholder(file).text}\n{text}")
