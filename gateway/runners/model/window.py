"""How much the model can be sent, and what its server's refusals say of that. No I/O."""

import re
from weakref import WeakKeyDictionary

from gateway.runners.model.errors import ServerRefusal
from persistence.store import Log

_USUAL_WINDOW = 128_000  # It is assumed until the operator or the server names another.
SMALLEST_BUDGET = 256
_MOST_FOR_A_REPLY = 32_000

_NUMBER = r"(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(?!,?\d)"
_NAMES_THE_WINDOW = re.compile(
    "|".join(
        [
            rf"\bn_ctx\W{{1,4}}{_NUMBER}",  # llama.cpp
            rf"context size \({_NUMBER} tokens",  # llama.cpp, where a proxy has passed on only the message
            rf"context length (?:is|of) (?:only )?{_NUMBER}",  # OpenAI, DeepSeek, OpenRouter, vLLM, LM Studio
            rf"maximum model length of {_NUMBER}",  # vLLM
            rf"tokens exceed the configured limit of {_NUMBER}",  # OpenAI
            rf"tokens > {_NUMBER} maximum",  # Anthropic
            rf"maximum number of tokens allowed \(?{_NUMBER}",  # Gemini
            rf"with {_NUMBER} maximum context length",  # Mistral
            rf"request too large .{{0,200}}tokens per min.{{0,20}}limit {_NUMBER}",  # Groq, OpenAI: an account's limit
        ]
    )
)
_SAYS_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)[_ ](has been )?exceeded|(exceed|greater than|longer than).{0,30}context"
    r"|maximum (context|prompt) length|(prompt|input) (is )?too long|reduce the length of the messages"
)


def is_overflow(refusal: ServerRefusal) -> bool:
    """Whether the server says that the request has too many tokens."""
    return bool(window_named(refusal) or _SAYS_TOO_LONG.search(_words_of(refusal)))


def is_too_long(refusal: ServerRefusal) -> bool:
    """A proxy may also limit a request's bytes."""
    return refusal.status == 413 or is_overflow(refusal)


def window_named(refusal: ServerRefusal) -> int | None:
    found = _NAMES_THE_WINDOW.search(_words_of(refusal))
    return int(found[found.lastindex or 0].replace(",", "")) if found else None


def seems_cut(sent: int, counted: int) -> bool:
    """Ollama refuses nothing: it cuts a request down to its window, and counts what is left.

    Odd text, or images that were left out, can look the same. So this is no ground for sending less.
    """
    return SMALLEST_BUDGET <= counted < sent // 3


def _words_of(refusal: ServerRefusal) -> str:
    return str(refusal.body).lower()


class Window:
    """A **budget** is how many estimated tokens of a context may be sent.

    A server's error may quote what it was sent, so what one owner's turns learn is not applied to another's. And the
    estimate errs with the kind of text, so what is learnt about that holds for one session.
    """

    def __init__(self, configured: int | None, system_prompt_tokens: int) -> None:
        self._configured, self._system_prompt_tokens = configured, system_prompt_tokens
        self._named: dict[str, int] = {}  # by scope
        self._lowered: WeakKeyDictionary[Log, int] = WeakKeyDictionary()

    def known_size(self, log: Log) -> int | None:
        return min(filter(None, [self._configured, self._named.get(log.scope)]), default=None)

    def budget(self, log: Log) -> int:
        return min(room := self._room(log), self._lowered.get(log, room))

    def after_refusal(self, log: Log, refusal: ServerRefusal, sent: int) -> int:
        """The budget to try next, which is less than the tokens that were refused."""
        if not (named := window_named(refusal)):
            return sent // 2
        before = self._room(log)
        self._named[log.scope] = min(named, self._named.get(log.scope, named))
        return room if (room := self._room(log)) < min(before, sent) else sent * 2 // 3

    def after_reply(self, log: Log, budget: int, sent: int, counted: int) -> None:
        """Keep a budget that has worked. If the server counted more than was estimated, a full one would not."""
        room, counted = self._room(log), counted - self._system_prompt_tokens
        if counted > sent > budget // 2:
            budget = min(budget, max(room * sent // counted, SMALLEST_BUDGET))
        if budget < room:
            self._lowered[log] = budget

    def _room(self, log: Log) -> int:
        size = self.known_size(log) or _USUAL_WINDOW
        return size - min(size // 4, _MOST_FOR_A_REPLY) - self._system_prompt_tokens
