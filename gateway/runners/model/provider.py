"""One streamed Chat Completions request. The only module that imports `openai`."""

from collections.abc import Callable
from typing import Any

import httpx2
import openai

from gateway.runners.model.errors import ServerRefusal
from gateway.runners.reply import Reply
from gateway.runners.turn import TurnFailure
from gateway.settings import Model
from persistence.schema.messages import Message
from persistence.schema.shapes import Object
from projections.context import as_openai

_CONNECT_SECONDS = 10


class Provider:
    def __init__(self, model: Model, silence_seconds: float) -> None:
        self._model = model
        self._read_timeout = silence_seconds
        # A failure is not retried, because the user is watching and would rather see its cause than wait.
        self._client = openai.AsyncOpenAI(
            base_url=model.url,
            api_key=model.key or "none",  # The package insists on a key, even for a server that needs none.
            max_retries=0,
            timeout=openai.Timeout(silence_seconds, connect=_CONNECT_SECONDS),
        )
        self._create: Callable[..., Any] = self._client.chat.completions.create

    async def close(self) -> None:
        await self._client.close()

    async def stream(
        self, system_prompt: str | None, messages: list[Message], reply: Reply, max_tokens: int | None = None
    ) -> None:
        """Fill in the reply as it arrives, or raise TurnFailure. Cancelling closes the connection."""
        system = [{"role": "system", "content": system_prompt}] if system_prompt else []
        try:
            await self._stream([*system, *as_openai(messages)], reply, max_tokens)
        except Exception as error:  # A broken stream can raise errors that the package does not wrap in its own.
            reason = self._reason(error).replace(self._model.key, "[key]") if self._model.key else self._reason(error)
            if isinstance(error, openai.APIError) and not isinstance(error, openai.APIConnectionError):
                raise ServerRefusal(reason, getattr(error, "status_code", None), error.body) from None
            raise TurnFailure(reason) from None

    async def _stream(self, messages: list[Object], reply: Reply, max_tokens: int | None) -> None:
        refusal = ""
        chunks = await self._create(
            model=self._model.name,
            messages=messages,
            stream=True,
            stream_options={"include_usage": True},
            max_tokens=max_tokens or openai.omit,
        )
        async with chunks:
            async for chunk in chunks:
                if chunk.usage:
                    reply.usage = chunk.usage.to_dict()
                for choice in chunk.choices or ():
                    if delta := choice.delta:
                        # DeepSeek and llama.cpp use the first name; Ollama and vLLM the second.
                        reasoning = getattr(delta, "reasoning_content", None) or getattr(delta, "reasoning", None)
                        reply.add("reasoning", reasoning)
                        reply.add("text", delta.content)
                        refusal += delta.refusal or ""
                    reply.finish_reason = choice.finish_reason or reply.finish_reason
        if refusal or reply.finish_reason == "content_filter":
            raise TurnFailure(f"The model refused: {refusal or 'its content filter stopped the reply'}")
        if reply.finish_reason is None:
            raise TurnFailure("The model's stream ended before the reply was finished")
        if not reply.blocks():
            raise TurnFailure(f"The model sent no text (finish reason: {reply.finish_reason})")

    def _reason(self, error: Exception) -> str:
        if isinstance(error, TurnFailure):
            return str(error)
        if isinstance(error, openai.APITimeoutError | httpx2.TimeoutException | TimeoutError):
            return f"The model timed out (it may be silent for {self._read_timeout:g} s; see --turn-timeout)"
        if isinstance(error, openai.APIConnectionError):
            return f"The connection to the model failed: {error.__cause__ or error}"
        if isinstance(error, openai.APIError):
            detail = error.body.get("message", error.message) if isinstance(error.body, dict) else error.message
            status = f" {error.status_code}" if isinstance(error, openai.APIStatusError) else " with an error"
            return f"The model's server answered{status}: {detail}"
        return f"The model's stream broke: {type(error).__name__}: {error}"
