"""Answering a turn with the gateway's model."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from msgspec import UNSET

from gateway.runners.context import read_for_turn
from gateway.runners.turn import RunningTurn
from gateway.settings import Model
from persistence.blobs import BlobStore
from persistence.schema.events import AssistantMessage
from persistence.schema.messages import Message
from persistence.schema.usage import chat_completions_usage, reply_meta
from projections.index import SessionIndex

if TYPE_CHECKING:
    from gateway.runners.model.provider import Provider

_USUAL_WINDOW = 128_000


class ModelAnswerer:
    def __init__(self, model: Model, silence_seconds: float, index: SessionIndex, blobs: BlobStore) -> None:
        self._model, self._index, self._blobs = model, index, blobs
        # Importing `openai` takes about a second, so it is done in a thread and only the first prompt waits for it.
        self._provider = asyncio.ensure_future(asyncio.to_thread(partial(_make_provider, model, silence_seconds)))

    async def close(self) -> None:
        await (await self._provider).close()

    async def answer(self, turn: RunningTurn) -> None:
        provider = await asyncio.shield(self._provider)
        messages, _ = await read_for_turn(self._index, self._blobs, turn, _USUAL_WINDOW)
        try:
            await provider.stream(self._model.system_prompt, messages, turn.reply)
        finally:
            turn.usage = turn.reply.usage
        reply = turn.take_reply()
        source = {"kind": "model", "model": self._model.name}
        meta = reply_meta(self._model.name, chat_completions_usage(reply.usage or {}))
        if reply.finish_reason != "stop":
            meta["finishReason"] = reply.finish_reason
        message = Message(reply.id, "assistant", reply.blocks(), source=source, meta=meta)
        turn.add(AssistantMessage(message, reply.usage or UNSET))


def _make_provider(model: Model, silence_seconds: float) -> Provider:
    from gateway.runners.model.provider import Provider

    return Provider(model, silence_seconds)
