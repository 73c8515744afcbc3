"""Making Chat Completions messages that strict servers and chat templates accept, from any history. No I/O."""

import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from enum import Enum, auto
from itertools import count, groupby, takewhile

import msgspec

from persistence.schema.events import encode
from persistence.schema.messages import Message, Text
from persistence.schema.shapes import Object
from projections.context import as_openai


class Feature(Enum):
    """Something in a request that a server may refuse, and that the request can do without."""

    IMAGES = auto()
    TOOL_CALLS = auto()
    SYSTEM_ROLE = auto()
    STREAM_OPTIONS = auto()
    MAX_TOKENS = auto()  # It has a newer name, which some servers insist on and others ignore.


Avoided = Set[Feature | int]  # A number is the `attachment_key` of one attachment.


def adapt(system_prompt: str | None, messages: list[Message], avoided: Avoided = frozenset()) -> list[Object]:
    """At most one system message, then the user and the assistant by turns, and nothing empty."""
    prompt = Message("system", "system", [Text(system_prompt or "")])
    chat = [message | {"content": _parts(message, avoided)} for message in as_openai([prompt, *messages])]
    chat = list(_calls_as_text(chat) if Feature.TOOL_CALLS in avoided else _valid_calls(chat))
    chat = [message for message in chat if message["content"] or "tool_calls" in message]
    chat = _system_as_user_text(chat, keep_leading=Feature.SYSTEM_ROLE not in avoided)
    return [message | {"content": _content(message["content"])} for message in _alternating(_merged(chat))]


def attachment_key(part: Object) -> int:
    return hash(part["image_url"]["url"] if part["type"] == "image_url" else part["file"]["file_data"])


def _text(text: str) -> Object:
    return {"type": "text", "text": text}


def _said(role: str, text: str) -> Object:
    return {"role": role, "content": [_text(text)]}


def _parts(message: Object, avoided: Avoided) -> list[Object]:
    content = message["content"]
    parts = content if isinstance(content, list) else [_text(content or "")]
    parts = [_sendable(part, avoided) for part in parts if part["type"] != "text" or part["text"].strip()]
    return parts or ([_text("[no output]")] if message["role"] == "tool" else [])


def _sendable(part: Object, avoided: Avoided) -> Object:
    if part["type"] == "image_url":
        # Any other address names a file on some machine, which a server cannot read or should not.
        is_reachable = part["image_url"]["url"].startswith(("data:", "https://", "http://"))
        if not is_reachable or Feature.IMAGES in avoided or attachment_key(part) in avoided:
            return _text("[image]")
    elif part["type"] == "file" and attachment_key(part) in avoided:
        return _text(f"[file: {part['file']['filename']}]")
    return part


def _valid_calls(chat: list[Object]) -> Iterator[Object]:
    """Mistral's rule for ids is the narrowest: nine letters or digits. Results come in the order of their calls."""
    call_ids, result_ids = ((f"c{number:08}" for number in count(1)) for _ in range(2))
    for message in chat:
        if message["role"] == "tool":
            yield message | {"tool_call_id": next(result_ids)}
        elif calls := message.get("tool_calls"):
            valid = [call | {"id": next(call_ids), "function": _valid_function(**call["function"])} for call in calls]
            yield message | {"tool_calls": valid}
        else:
            yield message


def _valid_function(name: str, arguments: str) -> Object:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name) or "tool"
    return {"name": re.sub(r"^(?=[0-9-])", "_", name)[:64], "arguments": _as_object(arguments.strip() and arguments)}


def _as_object(arguments: str) -> str:
    with suppress(msgspec.DecodeError, RecursionError):
        if isinstance(msgspec.json.decode(arguments), dict):
            return arguments
    return encode({"input": arguments} if arguments else {}).decode()


def _calls_as_text(chat: list[Object]) -> Iterator[Object]:
    """A call is told of in the user's voice, because a model imitates what it finds in its own."""
    calls = (call["function"] for message in chat for call in message.get("tool_calls", ()))
    for message in chat:
        if message["role"] == "tool":
            call = next(calls)
            told = f"[The assistant called the tool {call['name']}]\n{call['arguments']}\n[The tool's result]\n"
            yield _said("user", told + message["content"][0]["text"])
        else:
            yield {"role": message["role"], "content": message["content"]}


def _system_as_user_text(chat: list[Object], *, keep_leading: bool) -> list[Object]:
    """A later system message stays in its place, so that the server's cache of what came before it remains of use."""
    leading = list(takewhile(lambda message: message["role"] == "system", chat)) if keep_leading else []
    return leading + [
        _said("user", f"[System message]\n{message['content'][0]['text']}") if message["role"] == "system" else message
        for message in chat[len(leading) :]
    ]


def _merged(chat: list[Object]) -> Iterator[Object]:
    for role, neighbours in groupby(chat, lambda message: message["role"]):
        run = list(neighbours)
        if role == "tool":
            yield from run
        else:  # Only the last can have calls, because their results come next.
            yield run[-1] | {"content": [part for message in run for part in message["content"]]}


def _alternating(chat: Iterable[Object]) -> Iterator[Object]:
    last = "system"
    for message in chat:
        if (last, message["role"]) == ("system", "assistant"):
            yield _said("user", "[The conversation begins]")
        elif (last, message["role"]) == ("tool", "user"):
            yield _said("assistant", "[The turn ended here]")
        yield message
        last = message["role"]
    if last in ("system", "assistant"):  # Some servers would go on with the last reply, and others refuse to.
        yield _said("user", "[empty message]")


def _content(parts: list[Object]) -> str | list[Object] | None:
    if any(part["type"] != "text" for part in parts):
        return parts
    return "\n\n".join(part["text"] for part in parts) or None
