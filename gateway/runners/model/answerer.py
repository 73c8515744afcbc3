"""Answering a turn with the gateway's model."""

from __future__ import annotations

import asyncio
import logging
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from msgspec import UNSET

from gateway.runners.clipping import tokens_in
from gateway.runners.context import as_sent, read_tail
from gateway.runners.fitting import fit, last_prompt_index, longest_prompt
from gateway.runners.model.adapt import Feature
from gateway.runners.model.errors import ServerError
from gateway.runners.model.size_errors import is_too_large
from gateway.runners.model.summary import needs_summary, summarise
from gateway.runners.model.window import SMALLEST_BUDGET, Window, seems_cut
from gateway.runners.plain_text import as_text
from gateway.runners.reply import Reply
from gateway.runners.turn import RunningTurn, TurnFailure
from gateway.settings import Model
from persistence.blobs import BlobStore
from persistence.schema.events import AssistantMessage
from persistence.schema.messages import Message, Text
from persistence.schema.usage import chat_completions_usage, reply_meta, token_count
from persistence.store import Log
from projections.index import SessionIndex
from projections.token_estimate import tokens_in_text

if TYPE_CHECKING:
    from gateway.runners.model.provider import Provider

logger = logging.getLogger(__name__)


class ModelAnswerer:
    def __init__(self, model: Model, silence_seconds: float, index: SessionIndex, blobs: BlobStore) -> None:
        self._model, self._index, self._blobs = model, index, blobs
        self._window = Window(model.context_tokens, tokens_in_text(model.system_prompt or ""))
        self._guesses: WeakKeyDictionary[Log, set[Feature | int]] = WeakKeyDictionary()  # See `Provider.stream`.
        # Importing `openai` takes about a second, so it is done in a thread and only the first prompt waits for it.
        self._provider = asyncio.ensure_future(asyncio.to_thread(partial(_make_provider, model, silence_seconds)))

    async def close(self) -> None:
        await (await self._provider).close()

    async def answer(self, turn: RunningTurn) -> None:
        requests = _Requests(await asyncio.shield(self._provider), turn, self._guesses.setdefault(turn.log, set()))
        if (budget := self._window.budget(turn.log)) < SMALLEST_BUDGET:
            raise TurnFailure("--system-prompt leaves too little of the model's window")
        was_refused = False
        while True:
            try:
                messages = await self._context(turn, budget, requests, was_refused=was_refused)
                await requests.send(self._model.system_prompt, messages, turn.reply)
                break
            except ServerError as error:
                if not (is_too_large(error) and turn.reply.is_empty):
                    raise
                budget, was_refused = min(budget, self._window.after_error(turn.log, error, requests.tokens)), True
                if budget < SMALLEST_BUDGET:
                    raise
            finally:
                turn.usage = turn.reply.usage
        self._learn_from_reply(turn, budget, requests.tokens)
        self._add_reply(turn)

    async def _context(
        self, turn: RunningTurn, budget: int, requests: _Requests, *, was_refused: bool
    ) -> list[Message]:
        """What to send. If it would lack some older turns, those are summarised first."""
        tail = await read_tail(self._index, turn, budget)
        messages = await as_sent(self._blobs, turn, tail.messages)
        prompt, prompt_text = await asyncio.to_thread(_tokens_in_prompt, messages)
        if prompt > longest_prompt(budget):
            if was_refused or (self._window.known_size(turn.log) and prompt_text > longest_prompt(budget)):
                raise TurnFailure(
                    f"The prompt is too long for the model: it has about {prompt} tokens, and there is room for"
                    f" {longest_prompt(budget)}. Shorten it, or use a model with a larger window (--context-tokens)"
                )
            # The window, or what the attachments cost, is only a guess. So the server is the one to say.
            budget = prompt + budget // 2
        elif await asyncio.to_thread(needs_summary, messages, budget, is_whole=tail.is_whole):
            await summarise(self._index, self._blobs, turn, budget, self._model.name, requests.send)
            tail = await read_tail(self._index, turn, budget)
            messages = await as_sent(self._blobs, turn, tail.messages)
        return (await asyncio.to_thread(fit, messages, budget, is_whole=tail.is_whole)).messages

    def _learn_from_reply(self, turn: RunningTurn, budget: int, sent: int) -> None:
        counted = token_count((turn.reply.usage or {}).get("prompt_tokens"))
        self._window.after_reply(turn.log, budget, sent, counted)
        if seems_cut(sent, counted):
            logger.warning(
                "The model's server counted %d tokens of about %d, so it may have cut the request."
                " Set --context-tokens to the size of its window",
                counted,
                sent,
            )

    def _add_reply(self, turn: RunningTurn) -> None:
        reply = turn.take_reply()
        source = {"kind": "model", "model": self._model.name}
        meta = reply_meta(self._model.name, chat_completions_usage(reply.usage or {}))
        if reply.finish_reason != "stop":
            meta["finishReason"] = reply.finish_reason
        message = Message(reply.id, "assistant", reply.blocks(), source=source, meta=meta)
        turn.add(AssistantMessage(message, reply.usage or UNSET))


class _Requests:
    """Sends one turn's requests, and remembers the size of the last."""

    def __init__(self, provider: Provider, turn: RunningTurn, guesses: set[Feature | int]) -> None:
        self._provider, self._turn, self._guesses = provider, turn, guesses
        self.tokens = 0  # by the estimate

    async def send(
        self, system_prompt: str | None, messages: list[Message], reply: Reply, reply_tokens: int | None = None
    ) -> None:
        self.tokens = tokens_in(messages)
        await self._provider.stream(system_prompt, messages, reply, reply_tokens, self._guesses, self._turn.add)


def _tokens_in_prompt(messages: list[Message]) -> tuple[int, int]:
    """With its attachments, and without them."""
    if (at := last_prompt_index(messages)) is None:
        return 0, 0
    return tokens_in([messages[at]]), tokens_in([Message("", "user", [Text(as_text(messages[at].content))])])


def _make_provider(model: Model, silence_seconds: float) -> Provider:
    from gateway.runners.model.provider import Provider

    return Provider(model, silence_seconds)
