"""Recognising, in each server's own words, that a request was too large. No I/O."""

import re

from gateway.runners.model.errors import ServerError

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


def has_too_many_tokens(error: ServerError) -> bool:
    return bool(window_named(error) or _SAYS_TOO_LONG.search(_words_of(error)))


def is_too_large(error: ServerError) -> bool:
    """A proxy may also limit a request's bytes."""
    return error.status == 413 or has_too_many_tokens(error)


def window_named(error: ServerError) -> int | None:
    found = _NAMES_THE_WINDOW.search(_words_of(error))
    return int(found[found.lastindex or 0].replace(",", "")) if found else None


def _words_of(error: ServerError) -> str:
    return str(error.body).lower()
