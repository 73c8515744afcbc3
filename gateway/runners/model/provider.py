"""Getting a reply from the model's server, and asking again where that may help."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import httpx2
import openai

from gateway.runners.model.adapt import Avoided, Feature, adapt
from gateway.runners.model.chunks import ChunkReader
from gateway.runners.model.client import make_client
from gateway.runners.model.errors import ServerError, UnexpectedToolCall
from gateway.runners.model.hosts import is_openai
from gateway.runners.model.remedies import Blame, blame, is_temporary, seconds_to_wait
from gateway.runners.reply import Reply
from gateway.runners.turn import TurnFailure
from gateway.runners.well_formed import well_formed
from gateway.settings import Model
from persistence.schema.events import ModelRetry
from persistence.schema.messages import Message
from persistence.schema.shapes import Object

_MOST_WAITS = 3
_LONGEST_WAIT_SECONDS = 300
_RETRY_ERROR_LENGTH = 500


class Provider:
    def __init__(self, model: Model, silence_seconds: float) -> None:
        self._model, self._silence_seconds = model, silence_seconds
        self._avoided: set[Feature | int] = set()  # what the server has said that it refuses, in any session
        if model.tools_as_text:
            self._avoided.add(Feature.TOOL_CALLS)
        if is_openai(model.url):
            self._avoided.add(Feature.MAX_TOKENS)
        self._client: openai.AsyncOpenAI | None = None
        self._fault = ""  # why there is no client
        try:
            self._client = make_client(model)
            self._create: Callable[..., Any] = self._client.chat.completions.create
        except (TurnFailure, httpx2.InvalidURL, OSError) as error:  # The gateway's other work does not need a model.
            self._fault = f"The model cannot be reached: {error}"

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def stream(
        self,
        system_prompt: str | None,
        messages: list[Message],
        reply: Reply,
        reply_tokens: int | None,
        guesses: set[Feature | int],
        on_retry: Callable[[ModelRetry], object],
    ) -> None:
        """Fill in the reply as it arrives, or raise TurnFailure. Cancelling closes the connection, or ends a wait.

        `guesses` is what has helped to leave out in this session, though the server did not name it. This adds to it.
        """
        if not self._client:
            raise TurnFailure(self._fault)
        avoided, blames, waits = self._avoided | guesses, list[Blame](), 0
        for attempt in count(1):
            request = _request(adapt(system_prompt, messages, avoided), reply_tokens, avoided)
            try:
                return await self._attempt(request, reply)
            except (ServerError, UnexpectedToolCall) as error:
                blamed = blame(error, request)
                if not reply.is_empty:  # Output is stored, so there is no retry. Later turns can still do better.
                    blames += [blamed] if isinstance(error, UnexpectedToolCall) else []
                    raise
                if blamed.parts - avoided:
                    blames.append(blamed)
                    avoided, delay = avoided.union(blamed.parts), 0.0
                else:
                    delay = _delay(error, waits)
                    waits += 1
                on_retry(ModelRetry(attempt, round(delay * 1000), well_formed(str(error))[:_RETRY_ERROR_LENGTH]))
            finally:
                if not reply.is_empty:  # Only now is it known that leaving these out has helped.
                    for one in blames:
                        (guesses if one.is_guess else self._avoided).update(one.parts)
            await asyncio.sleep(delay)

    async def _attempt(self, request: Object, reply: Reply) -> None:
        try:
            await self._stream(request, ChunkReader(reply))
        except Exception as error:  # A broken stream can raise errors that the package does not wrap in its own.
            failure = self._failure(error)
            if self._model.key:
                failure.args = (str(failure).replace(self._model.key, "[key]"),)
            elif isinstance(failure, ServerError) and failure.status == 401:
                failure.args = (f"{failure} (set SESSIONGATE_MODEL_KEY)",)
            raise failure from None

    async def _stream(self, request: Object, reader: ChunkReader) -> None:
        # A socket's timeout would start again at each keep-alive comment.
        async with asyncio.timeout(self._silence_seconds) as silence:
            chunks = await self._create(model=self._model.name, stream=True, **request)
            async with chunks:
                await _refuse_whole_answer(chunks.response)
                async for chunk in chunks:
                    if reader.read(chunk.to_dict(warnings=False)):
                        silence.reschedule(asyncio.get_running_loop().time() + self._silence_seconds)
        reader.finish()

    def _failure(self, error: Exception) -> TurnFailure:
        match error:
            case TurnFailure():
                return error
            case TimeoutError():
                limit = f"it may be silent for {self._silence_seconds:g} s; see --turn-timeout"
                return TurnFailure(f"The model timed out ({limit})")
            case openai.APITimeoutError():
                return TurnFailure("The connection to the model timed out")
            case openai.APIConnectionError():
                return TurnFailure(f"The connection to the model failed: {error.__cause__ or error}")
            case openai.APIStatusError():
                return ServerError(error.body, error.status_code, error.response.headers.get("Retry-After"))
            case openai.APIError():
                return ServerError(error.body)
        return TurnFailure(f"The model's stream broke: {type(error).__name__}: {error}")


async def _refuse_whole_answer(response: httpx2.Response) -> None:
    """Some proxies send an error with the status 200, and some servers cannot stream."""
    if "Content-Length" in response.headers:
        await response.aread()
        with suppress(ValueError):  # It is a stream after all, which a proxy has buffered.
            if "choices" in (body := response.json()):
                raise TurnFailure("The model's server ignored `stream: true`, which the gateway needs")
            raise ServerError(body)


def _request(messages: list[Object], reply_tokens: int | None, avoided: Avoided) -> Object:
    request: Object = {"messages": messages}
    if Feature.STREAM_OPTIONS not in avoided:
        request["stream_options"] = {"include_usage": True}
    if reply_tokens:
        request["max_completion_tokens" if Feature.MAX_TOKENS in avoided else "max_tokens"] = reply_tokens
    return request


def _delay(error: TurnFailure, waits: int) -> float:
    """The seconds until the next attempt. It raises if there is to be none."""
    if waits == _MOST_WAITS or not (isinstance(error, ServerError) and is_temporary(error)):
        raise error
    if (seconds := seconds_to_wait(error, waits)) > _LONGEST_WAIT_SECONDS:
        raise TurnFailure(f"{error} (it asks for too long a wait: Retry-After is {error.retry_after})")
    return seconds
