"""Reading the chunks of a streamed reply, with what each server does in its own way."""

from gateway.runners.model.errors import ServerRefusal, refusal
from gateway.runners.reply import Reply
from gateway.runners.turn import TurnFailure
from persistence.schema.events import ChunkKind
from persistence.schema.shapes import Object

_BROKEN_OFF = "abort", "aborted", "cancelled", "error", "network_error", "insufficient_system_resource"


class ChunkReader:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._finish_reason: str | None = None
        self._refusal = ""
        self._has_text = self._calls_a_tool = False

    def read(self, chunk: Object) -> bool:
        """Whether the model has got further. Some servers send empty chunks to keep the connection open."""
        self._reply.usage = chunk.get("usage") or self._reply.usage
        if not chunk.get("choices"):
            return False
        choice = chunk["choices"][0]
        delta = choice.get("delta") or {}
        # DeepSeek and llama.cpp use the first name; Ollama and vLLM the second.
        self._add("reasoning", delta.get("reasoning_content") or delta.get("reasoning"))
        self._add("text", delta.get("content"))
        self._refusal += delta.get("refusal") or ""
        self._calls_a_tool |= bool(delta.get("tool_calls"))
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        if error := choice.get("error"):
            raise refusal(error)
        return any(value for name, value in delta.items() if name != "role")

    def finish(self) -> None:
        """Raise TurnFailure unless the reply is a whole one."""
        reason = self._reply.finish_reason = self._finish_reason
        if reason is None:
            raise TurnFailure("The model's stream ended before the reply was finished")
        if self._refusal or reason.startswith("content_filter"):
            raise TurnFailure(f"The model refused: {self._refusal or 'its content filter stopped the reply'}")
        if reason in _BROKEN_OFF:
            raise TurnFailure(f"The model's server broke off the reply (finish reason: {reason})")
        if self._calls_a_tool and not self._has_text:
            raise ServerRefusal("The model called a tool instead of answering, although it has none", None, None)
        if self._reply.is_empty:
            raise TurnFailure(f"The model sent no text (finish reason: {reason})")

    def _add(self, kind: ChunkKind, content: object) -> None:
        """Mistral and others send a list of parts in place of a string."""
        match content:
            case list():
                for part in content:
                    self._add(kind, part)
            case {"type": "thinking", "thinking": inner} | {"type": "thinking" | "reasoning", "text": inner}:
                self._add("reasoning", inner)
            case {"text": inner}:
                self._add(kind, inner)
            case str():
                self._reply.add(kind, content)
                self._has_text |= kind == "text" and bool(content.strip())
