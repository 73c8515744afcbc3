"""Finds the reasoning that local models write into a reply, between `<think>` tags."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TAG = re.compile(r"</?think(?:ing)?>")
_CODE_OR_TAG = re.compile(
    r"""
    ^[ \t>*+\-\d.)]*+ (?P<fence> `{3,}+(?![^`\n]*`) | ~{3,}+ )
    | (?<![`\\]) (?P<ticks>`++) [^\n]{1,1000}? (?<!`)(?P=ticks)(?!`)
    | (?P<opening> ^[ ]{0,3}<think(?:ing)?> )
    | (?P<closing> </think(?:ing)?> )
    """,
    re.MULTILINE | re.VERBOSE,
)


class Part(NamedTuple):
    text: str
    is_reasoning: bool


def split_reasoning(reply: str) -> list[Part]:
    """The reply in order, without the tags and without empty parts."""
    parts = _parts(reply) if _TAG.search(reply) else [Part(reply, False)]
    return [part for part in parts if part.text.strip()]


def _parts(reply: str) -> Iterator[Part]:
    """An opening tag counts only at the start of a line. Elsewhere the reply is talking about the tag."""
    start, at, is_reasoning = 0, 0, False
    left_open: tuple[str, ...] = ()  # Searching again for the ends of these would take quadratic time.
    while found := _CODE_OR_TAG.search(reply, at):
        at = found.end()
        if fence := found["fence"]:
            closing = re.compile(rf"^[ \t>]*+{fence}{fence[0]}*+[ \t\r]*+$", re.MULTILINE)
            if not fence.startswith(left_open) and (end := closing.search(reply, at)):
                at = end.end()
            elif not is_reasoning:  # In reasoning, a fence that was left open must not hide the answer.
                break
            elif not fence.startswith(left_open):
                left_open += (fence,)
        elif found["opening"] and not is_reasoning:
            yield Part(reply[start : found.start()], False)
            start, is_reasoning = at, True
        # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
        elif found["closing"] and (is_reasoning or (start == 0 and _begins_line(reply, found.start()))):
            yield Part(reply[start : found.start()].strip(), True)
            start, is_reasoning = at, False
    yield Part(reply[start:].strip() if is_reasoning else reply[start:], is_reasoning)


def _begins_line(text: str, at: int) -> bool:
    return at == 0 or text[at - 1] == "\n"
