"""What a model or an agent is told of the conversation."""

from functools import partial

from gateway.runners.turn import RunningTurn
from gateway.sessions.attachments import Attachments
from gateway.sessions.model_attachments import ModelAttachments
from gateway.sessions.retry import retry
from persistence.blobs import BlobStore
from persistence.schema.messages import Message
from persistence.store import Log
from projections.context import read_context
from projections.index import SessionIndex

_PATIENCE_SECONDS = 60  # for which a failing store is waited out before the turn fails


async def read_for_turn(index: SessionIndex, blobs: BlobStore, turn: RunningTurn) -> list[Message]:
    return await retry(partial(_read, index, blobs, turn.log), _PATIENCE_SECONDS)


async def _read(index: SessionIndex, blobs: BlobStore, log: Log) -> list[Message]:
    _, context = await read_context(index, log)
    attachments = ModelAttachments(Attachments(blobs, log))
    for message in context:
        attachments.note(message)
    await attachments.measure()
    return [await attachments.in_message(message) for message in context]
