"""What may help after a refusal: asking again later, or asking without something. No I/O.

Servers agree on neither statuses nor codes. llama.cpp, for one, answers 500 to an image. So their words are read too.
"""

import random
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from gateway.runners.model.adapt import Avoided, Feature, attachment_key
from gateway.runners.model.errors import ServerError, UnexpectedToolCall
from gateway.runners.model.size_errors import has_too_many_tokens
from persistence.schema.shapes import Object

_BAD_REQUEST = 400, 413, 415, 422
_ABOUT_THE_REQUEST = re.compile(r"template|jinja|\bimages?\b|multi-?modal|tool.?call|\broles?\b")
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance)")  # It comes as a 429, but waiting does not help.
_SIGNS = {
    Feature.STREAM_OPTIONS: re.compile(r"stream_options|include_usage"),
    Feature.MAX_TOKENS: re.compile(r"(unsupported|not supported).*max_completion_tokens"),
    Feature.IMAGES: re.compile(
        r"(image input|vision) is not (supported|enabled)|(support|required for) (image input|vision|multi-?modal)"
        r"|not support images(?! \w)|not a multi-?modal|image_url is only supported|unknown variant .image_url"
        r"|content.? must be a string"
    ),
    Feature.TOOL_CALLS: re.compile(r"tool|function|alternate|reasoning_content|thought.signature"),
    Feature.SYSTEM_ROLE: re.compile(
        r"system.? (role|message|prompt)|(system|developer) instruction|role.{1,20}system|alternate"
    ),
}


class Blame(NamedTuple):
    """What to leave out of the next request. If that is nothing, a plainer request would not help."""

    parts: Avoided = frozenset()
    is_guess: bool = False  # The server's words did not name the cause.


def is_temporary(error: ServerError) -> bool:
    if error.status == 429:
        return not (has_too_many_tokens(error) or _NO_CREDIT.search(str(error.body).lower()))
    return (error.status or 0) >= 500 and not (error.status == 501 or _is_about_the_request(error))


def seconds_to_wait(error: ServerError, waits: int) -> float:
    """`Retry-After` holds seconds or a date. Without it, turns that failed together should not come back together."""
    asked = (error.retry_after or "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return float(asked)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(asked):
            return max(mktime_tz(date) - time.time(), 0)
    return float(2**waits) * random.uniform(0.75, 1)


def blame(error: ServerError | UnexpectedToolCall, request: Object) -> Blame:
    used, messages = _features_in(request), request["messages"]
    if isinstance(error, UnexpectedToolCall):
        return Blame(used & {Feature.TOOL_CALLS})
    if has_too_many_tokens(error) or not _is_about_the_request(error):
        return Blame()
    said = str(error).lower()
    if any(_SIGNS[Feature.IMAGES].search(part.get("text", "").lower()) for part in _parts(messages)):
        # The server may only be quoting a message with these words, which must not turn images off for everyone.
        used.discard(Feature.IMAGES)
    for feature, sign in _SIGNS.items():
        if feature in used and sign.search(said):
            return Blame({feature})
    # One attachment may be damaged, too large or one too many.
    files, images = _keys(messages, "file"), [_keys(messages[:-1], "image_url"), _keys(messages[-1:], "image_url")]
    suspects: list[Avoided] = [*images, files] if "image" in said and "file" not in said else [files, *images]
    if error.status != 413:
        suspects.append(used & {Feature.TOOL_CALLS})  # As a last resort, calls are told as text.
    return Blame(next(filter(None, suspects), set()), is_guess=True)


def _is_about_the_request(error: ServerError) -> bool:
    if error.status in (None, 404, 500):
        return has_too_many_tokens(error) or bool(_ABOUT_THE_REQUEST.search(str(error).lower()))
    return error.status in _BAD_REQUEST


def _features_in(request: Object) -> set[Feature]:
    messages = request["messages"]
    used = {
        Feature.STREAM_OPTIONS: "stream_options" in request,
        Feature.MAX_TOKENS: "max_tokens" in request,
        Feature.IMAGES: _keys(messages, "image_url"),
        Feature.TOOL_CALLS: any("tool_calls" in message for message in messages),
        Feature.SYSTEM_ROLE: messages[0]["role"] == "system",
    }
    return {feature for feature, is_used in used.items() if is_used}


def _keys(messages: list[Object], kind: str) -> set[int]:
    return {attachment_key(part) for part in _parts(messages) if part["type"] == kind}


def _parts(messages: list[Object]) -> Iterator[Object]:
    for message in messages:
        content = message["content"] or []
        yield from content if isinstance(content, list) else [{"type": "text", "text": content}]
