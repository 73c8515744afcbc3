"""Answers the turns that were started for this gateway. Its writes pass the same checks as an outside agent's."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import UNSET

from gateway.fiber import Fiber
from gateway.runners.reply import ModelFailure, Reply, well_formed
from gateway.sessions.actors import Actors
from gateway.sessions.attachments import Attachments
from gateway.sessions.commit import Commit
from gateway.sessions.model_attachments import ModelAttachments
from gateway.sessions.retry import retry
from gateway.sessions.turn_policy import TurnPolicy
from gateway.sessions.writes import Write
from gateway.settings import Model
from persistence.blobs import BlobStore
from persistence.errors import SessionError, TurnClosed
from persistence.names import id_of
from persistence.schema.events import AssistantMessage, Payload, TurnEnd, TurnHeartbeat
from persistence.schema.messages import Message
from persistence.schema.usage import chat_completions_usage, reply_meta
from persistence.store import Log
from projections.context import as_openai, read_context
from projections.index import SessionIndex
from projections.listing import Listing

if TYPE_CHECKING:
    from gateway.runners.provider import Provider

_GATHER_SECONDS = 0.04
_CONTEXT_SECONDS = 60  # for which a failing store is waited out before the turn fails
_REASON_LENGTH = 2000

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self, model: Model, policy: TurnPolicy, actors: Actors, index: SessionIndex, blobs: BlobStore) -> None:
        self._model, self._policy, self._actors, self._index, self._blobs = model, policy, actors, index, blobs
        self._fiber = Fiber("the model runner")
        self._turns: dict[Log, tuple[int, Reply, asyncio.Task[None]]] = {}
        # Importing `openai` takes about a second, so it is done in a thread and only the first prompt waits for it.
        self._provider = asyncio.ensure_future(asyncio.to_thread(self._make_provider))

    def on_change(self, log: Log, listing: Listing) -> None:
        """Start answering a turn that names this gateway as its runner, and stop when anyone closes that turn."""
        open_turn = None if log.gone else listing.open_turn
        turn = open_turn.number if open_turn and open_turn.runner == self._policy.runner_id else None
        if log in self._turns and self._turns[log][0] != turn:
            self._turns.pop(log)[2].cancel()
        if turn and log not in self._turns:
            reply = Reply()
            self._turns[log] = turn, reply, self._fiber.spawn(self._run(log, turn, reply))

    async def close(self) -> None:
        """End each running turn as interrupted, with what has arrived of its reply."""
        turns = dict(self._turns)
        await self._fiber.dispose()
        ending = TurnEnd("interrupted", "The gateway was shut down")
        writes = [self._write(log, turn, reply, [ending]) for log, (turn, reply, _) in turns.items()]
        await asyncio.gather(*writes, return_exceptions=True)
        await (await self._provider).close()

    def _make_provider(self) -> Provider:
        from gateway.runners.provider import Provider

        return Provider(self._model, self._policy.timeout_ms / 1000)

    async def _run(self, log: Log, turn: int, reply: Reply) -> None:
        request = asyncio.ensure_future(self._request(log, reply))
        request.add_done_callback(lambda _: reply.arrived.set())
        try:
            await self._relay(log, turn, reply, request.done)
            request.result()
            closing = self._completion(reply)
        except Exception as error:
            if not isinstance(error, ModelFailure | SessionError):
                logger.exception("The model runner failed")
            reason = well_formed(str(error))[:_REASON_LENGTH]
            closing = [TurnEnd("failed", reason, reply.usage or UNSET)]
        finally:
            request.cancel()
        with suppress(SessionError):  # Someone else closed the turn first.
            await retry(partial(self._write, log, turn, reply, closing))

    async def _request(self, log: Log, reply: Reply) -> None:
        provider = await asyncio.shield(self._provider)
        messages = as_openai(await retry(partial(self._context, log), _CONTEXT_SECONDS))
        if self._model.system_prompt:
            messages.insert(0, {"role": "system", "content": self._model.system_prompt})
        await provider.stream(messages, reply)

    async def _context(self, log: Log) -> list[Message]:
        _, context = await read_context(self._index, log)
        attachments = ModelAttachments(Attachments(self._blobs, log))
        for message in context:
            attachments.note(message)
        await attachments.measure()
        return [await attachments.in_message(message) for message in context]

    async def _relay(self, log: Log, turn: int, reply: Reply, done: Callable[[], bool]) -> None:
        """Store what arrives as chunks, and show that the turn is alive while nothing does."""
        while not done():
            with suppress(TimeoutError):
                await asyncio.wait_for(reply.arrived.wait(), self._policy.timeout_ms / 3000)
            if not done():
                # A reply cannot be asked for again, so a full disk makes it wait until there is room or it is stopped.
                await retry(partial(self._write, log, turn, reply))
                await asyncio.sleep(_GATHER_SECONDS)

    def _completion(self, reply: Reply) -> list[Payload]:
        usage = reply.usage or UNSET
        source = {"kind": "model", "model": self._model.name}
        meta = reply_meta(self._model.name, chat_completions_usage(reply.usage or {}))
        if reply.finish_reason != "stop":
            meta["finishReason"] = reply.finish_reason
        message = Message(reply.id, "assistant", reply.blocks(), source=source, meta=meta)
        return [AssistantMessage(message, usage), TurnEnd("completed", usage=usage)]

    async def _write(self, log: Log, turn: int, reply: Reply, closing: Sequence[Payload] = ()) -> None:
        """Store the text that the log lacks. A write that failed may have been stored, so only the log can tell."""

        def decide(commit: Commit) -> None:
            if log.gone:  # A new session may have taken the id, and reached the same turn number.
                raise TurnClosed(f"turn {turn} is not open")
            reply.arrived.clear()
            chunks = reply.chunks_after(commit.turn.open.drafts if commit.turn.open else (), last=bool(closing))
            for payload in [*chunks, *closing] or [TurnHeartbeat()]:
                commit.add(payload, turn)

        await self._actors.post_by_name(log.name, id_of(log.name) or log.name, Write(decide))
