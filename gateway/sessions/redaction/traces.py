"""Comparing what is stored with a copy from before a redaction. No I/O.

The gateway keeps no record of a text that it has redacted, so this is the only way for an import to recognise it.
"""

import re
from collections.abc import Iterator
from typing import Any

from gateway.sessions.redaction.target import MARK
from persistence.schema.attachments import LINK_PREFIX

# A redacted attachment has another digest, or other Base64, and no mark to show for it.
_ATTACHMENT = re.compile(LINK_PREFIX + r"[0-9a-f]{64}|(?<=;base64,)[A-Za-z0-9+/]+=*")
_WORD = re.compile(r"\S*[\w=]")


def may_be_redacted(json: bytes) -> bool:
    return any(trace.encode() in json for trace in (MARK, LINK_PREFIX, ";base64,"))


def is_redaction_of(stored: Any, original: Any) -> bool:
    """Whether redacting some texts could turn one JSON value into the other."""
    match stored, original:
        case str(), str():
            return _gaps(_ATTACHMENT.sub("", stored), _ATTACHMENT.sub("", original)) is not None
        case str(), int() | float():
            return stored == MARK
        case list() | tuple(), list() | tuple():
            return len(stored) == len(original) and all(map(is_redaction_of, stored, original))
        case {"messageId": id, "kind": kind, "text": str(rest)}, {"text": str(whole)}:
            # A chunk that began with the middle or the end of a text has lost that, and got no mark for it.
            return is_redaction_of(
                [id, kind, MARK + rest], [original.get("messageId"), original.get("kind"), f" {whole}"]
            )
        case dict(), dict():
            ours = [item for item in stored.items() if item[0] not in original]
            theirs = [item for item in original.items() if item[0] not in stored]
            shared = stored.keys() & original.keys()
            return is_redaction_of(ours, theirs) and all(is_redaction_of(stored[key], original[key]) for key in shared)
    return bool(stored == original)


def removed_texts(stored: Any, original: Any, *, grown: bool = False) -> Iterator[str]:
    """What the original has wherever the stored JSON has a mark. If it has `grown`, its strings may go further."""
    match stored, original:
        case str(), str() if MARK in stored:
            yield from (_gaps_in_start if grown else _gaps)(stored, original) or ()
        case list(), list():
            for ours, theirs in zip(stored, original, strict=False):
                yield from removed_texts(ours, theirs, grown=grown)
        case dict(), dict():
            for key in stored.keys() & original.keys():
                yield from removed_texts(stored[key], original[key], grown=grown)


def _gaps(stored: str, original: str) -> list[str] | None:
    """The text that each mark stands for, or None if the two differ in any other way."""
    first, *rest = parts = stored.split(MARK)
    if not rest:
        return [] if stored == original else None
    # The marks usually all stand for one text. Only its length shows where it ends, if it holds what follows it.
    length = (len(original) - sum(map(len, parts))) // len(rest)
    if length > 0 and (text := original[len(first) :][:length]).join(parts) == original:
        return [text]
    found = original.endswith(rest[-1]) and _between(parts[:-1], start := original.removesuffix(rest[-1]))
    return [*found[0], start[found[1] :]] if found and found[1] < len(start) else None


def _gaps_in_start(stored: str, original: str) -> list[str] | None:
    parts = stored.split(MARK)
    if not (found := _between(parts if parts[-1] else parts[:-1], original)):
        return None
    word = None if parts[-1] else _WORD.match(original, found[1])  # Nothing shows where the last text ends.
    return [*found[0], word[0]] if word else found[0]


def _between(parts: list[str], text: str) -> tuple[list[str], int] | None:
    """What lies between the parts in a text that begins with the first, and where the last ends."""
    if not text.startswith(parts[0]):
        return None
    gaps, at = [], len(parts[0])
    for part in parts[1:]:
        if (start := text.find(part, at + 1)) < 0:
            return None
        gaps.append(text[at:start])
        at = start + len(part)
    return gaps, at
