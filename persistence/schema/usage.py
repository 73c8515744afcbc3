"""The model and the token counts of a reply, which its message keeps in `meta` in one shape for all tools."""

from persistence.schema.shapes import Object


def token_usage(
    input: object = 0, output: object = 0, *, cache_read: object = 0, cache_write: object = 0, reasoning: object = 0
) -> Object | None:
    """`input` includes the tokens that were read from a cache or written to one, and `output` includes reasoning."""
    usage = {
        "inputTokens": _count(input),
        "outputTokens": _count(output),
        "cacheReadTokens": _count(cache_read),
        "cacheWriteTokens": _count(cache_write),
        "reasoningTokens": _count(reasoning),
    }
    return usage if any(usage.values()) else None


def chat_completions_usage(figures: Object) -> Object | None:
    """From the `usage` of OpenAI's Chat Completions, whose totals also include cached and reasoning tokens."""

    def detail(group: str, name: str) -> object:
        return details.get(name) if isinstance(details := figures.get(group), dict) else None

    return token_usage(
        figures.get("prompt_tokens"),
        figures.get("completion_tokens"),
        cache_read=detail("prompt_tokens_details", "cached_tokens"),
        reasoning=detail("completion_tokens_details", "reasoning_tokens"),
    )


def token_count(*parts: object) -> int:
    """The sum of those parts that are counts. Tools leave figures out, or write null."""
    return sum(map(_count, parts))


def reply_meta(model: object, usage: Object | None) -> Object:
    meta: Object = {"model": model} if model and isinstance(model, str) else {}
    return meta | {"usage": usage} if usage else meta


def _count(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**53 else 0
