"""Reading the chunks of a streamed reply, with what each server does in its own way."""

from gateway.runners.model.errors import ServerError, UnexpectedToolCall
from gateway.runners.reply import Reply
from gateway.runners.turn import TurnFailure
from gateway.runners.well_formed import well_formed
from persistence.schema.events import ChunkKind
from persistence.schema.shapes import MAX_INT, Object

_BROKEN_OFF = "abort", "aborted", "cancelled", "error", "network_error", "insufficient_system_resource"


class ChunkReader:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._finish_reason: str | None = None
        self._refusal = ""
        self._has_text = self._calls_a_tool = False

    def read(self, chunk: Object) -> bool:
        """Whether the model has got further. Some servers send empty chunks to keep the connection open."""
        self._reply.usage = _figures(chunk.get("usage")) or self._reply.usage
        if not chunk.get("choices"):
            return False
        choice = chunk["choices"][0]
        delta = choice.get("delta") or {}
        # DeepSeek and llama.cpp use the first name; Ollama and vLLM the second.
        self._add("reasoning", delta.get("reasoning_content") or delta.get("reasoning"))
        self._add("text", delta.get("content"))
        self._refusal += delta.get("refusal") or ""
        self._calls_a_tool |= bool(delta.get("tool_calls"))
        self._finish_reason = well_formed(str(choice.get("finish_reason") or "")) or self._finish_reason
        if error := choice.get("error"):
            raise ServerError(error)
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
            raise UnexpectedToolCall
        if not self._has_text:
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


def _figures(usage: object, levels: int = 3) -> Object:
    """A server's `usage` is stored as it came, but without anything that a log could not hold."""
    figures: Object = {}
    for name, value in usage.items() if isinstance(usage, dict) and levels else ():
        if isinstance(value, dict):
            figures[well_formed(name)] = _figures(value, levels - 1)
        elif isinstance(value, str):
            figures[well_formed(name)] = well_formed(value)
        elif value is None or (isinstance(value, int | float) and abs(value) <= MAX_INT):
            figures[well_formed(name)] = value
    return figures
