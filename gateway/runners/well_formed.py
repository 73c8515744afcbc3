"""Text from a model or an agent may hold lone surrogates, which UTF-8 and so the log cannot."""


def well_formed(text: str) -> str:
    """Joins surrogate pairs, and turns a lone surrogate into U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
