"""The model and the token counts of a reply, which its message keeps in `meta` in one shape for all tools."""

from persistence.schema.shapes import Object


def token_usage(
    input: object = 0, output: object = 0, *, cache_read: object = 0, cache_write: object = 0, reasoning: object = 0
) -> Object | None:
    """`input` includes the tokens that were read from a cache or written to one, and `output` includes reasoning."""
    given = {
        "inputTokens": input,
        "outputTokens": output,
        "cacheReadTokens": cache_read,
        "cacheWriteTokens": cache_write,
        "reasoningTokens": reasoning,
    }
    usage = {name: token_count(value) for name, value in given.items()}
    return usage if any(usage.values()) else None


def token_count(*parts: object) -> int:
    """The sum of those parts that are counts. Tools leave figures out, or write null."""
    return sum(part for part in parts if type(part) is int and 0 < part < 2**53)


def reply_meta(model: object, usage: Object | None) -> Object:
    meta: Object = {"model": model} if model and isinstance(model, str) else {}
    return meta | {"usage": usage} if usage else meta
