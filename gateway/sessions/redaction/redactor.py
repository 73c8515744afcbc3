"""Putting the mark in place of the text all through an event, and leaving an event that can still be read. No I/O."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from gateway.sessions.redaction.content import Content
from gateway.sessions.redaction.target import Span, Target, with_marks
from persistence.schema.attachments import LINK, LINK_PREFIX, Detached, digest_in_link, link_to
from persistence.schema.deltas import Delta
from persistence.schema.events import Event, Payload, Replacement, encode
from persistence.schema.gaps import GAP_EVENT
from persistence.schema.messages import Message
from projections.folds.imports import PROGRESS_EVENT

_ID_LENGTH, _TITLE_LENGTH = 200, 500
_NO_CHANCE = 12  # No Base64 spells so many given characters by chance.
_WHOLE_DATA_URL = re.compile(r"(data:[^,]{0,200};base64,)([\w\s+/=%-]*)", re.ASCII)
DATA_URL_IN_TEXT = re.compile(r"(data:[^,\s]{0,200};base64,)([A-Za-z0-9+/]+=*)")

# The gateway and the importer read these events and sources again, and need to find their own words in them.
_OWN_EVENTS = {GAP_EVENT, PROGRESS_EVENT, "x-origin", "x-export-imported"}
_OWN_WORDS = {"kind", "user", "tool", "sessionId", "createdAt", "relation", "parentSessionId", "id", "result", "digest"}
_OWN_WORDS |= {"messageId", "messageIds", "turn", "steps", "title", "standIns", "messages", "unchecked"}
_OWN_WORDS |= {"claude-code", "codex", "dsh", "openai", "opencode", "gemini-cli", "copilot-cli", "pi", "reasonix"}
_OWN_WORDS |= {"cline", "chatgpt", "claude-ai", "fork", "subagent"}


class Copy(NamedTuple):
    """The redacted copy of an attachment."""

    digest: str
    size: int
    characters: int | None  # of the URL, if its bytes are a `data:` URL


class Redactor:
    """It changes nothing in place. `copies` has the copy of each attachment that holds the text, by the old digest."""

    def __init__(self, target: Target, copies: Mapping[str, Copy] | None = None, session_id: str = "") -> None:
        self.replacements = 0
        self.in_binary = False  # A binary attachment holds the text, and was left as it is.
        self._target, self._copies = target, {} if copies is None else copies
        self._own_words = {*_OWN_WORDS, session_id}  # An import finds its session by the id in its source.
        self._last_history: dict[int, tuple[Message, Message]] = {}  # each message and what it became, by identity
        self._by_field: dict[str, Callable[[Any], Any]] = {
            **dict.fromkeys(["role", "status", "kind"], lambda choice: choice),
            **dict.fromkeys(
                ["id", "message_id", "prompt_id", "call_id", "approval_id", "option_id", "agent"], self._id
            ),
            "message_ids": lambda ids: list(map(self._id, ids)),
            "messages": self._history,
            "title": lambda title: self.text(title)[:_TITLE_LENGTH],
            "url": self.url,
            "source": lambda source: self._own(source, self.text),
        }

    def may_change(self, json: bytes) -> bool:
        """Searching JSON is many times quicker than walking through what it decodes to."""
        return b";base64," in json or LINK_PREFIX.encode() in json or self._target.is_in(json.decode())

    def event(self, event: Event, cuts: list[Span] | None = None) -> Event:
        """`cuts` are the matches in a chunk's draft that touch this chunk. The mark goes where a match starts."""
        type, data = event.type, event.data
        if not (cuts or isinstance(data, Replacement) or self.may_change(encode(event))):
            return event
        if cuts:
            self.replacements += sum(start >= 0 for start, _ in cuts)
            data = replace(data, text=with_marks(data.text, cuts))
        if type in _OWN_EVENTS:
            data = self._own(data, self._id)
        else:
            data = self.value(data)
            if not isinstance(data, Payload):
                type = ("x-" if type.startswith("x-") else "") + self.text(type.removeprefix("x-"))
            elif isinstance(data, Delta):
                data.sources.extend(event.data.sources)  # Without them, each replacement would be encoded whole.
        return replace(event, type=type, data=data, op=self._own(event.op, self._id))

    def value(self, value: Any) -> Any:
        """Any JSON, or a shape of the schema."""
        match value:
            case str():
                return self.text(value)
            case list():
                return list(map(self.value, value))
            case dict():
                return self._object(value)
            case Struct():
                return self._shape(value)
            case int() | float() if not isinstance(value, bool) and str(value) == self._target.text:
                return self.text(str(value))
        return value

    def text(self, text: str) -> str:
        if self._copies:
            text = LINK.sub(lambda link: link_to(self._copied(link[1])), text)
        return self._replace(DATA_URL_IN_TEXT.sub(lambda url: url[1] + self._base64(url[2]), text))

    def url(self, url: str) -> str:
        """A digest or Base64 that spells a short text does so by chance, and a mark there would lose the attachment."""
        if detached := Detached.parse(url):
            return self._detached(detached).url
        if digest := digest_in_link(url):
            return link_to(self._copied(digest))
        if found := _WHOLE_DATA_URL.fullmatch(url):
            base64 = self._base64(found[2])
            return self._prefix(found[1]) + (self._replace(base64) if len(self._target.text) >= _NO_CHANCE else base64)
        return self.text(url)

    def _shape(self, shape: Struct) -> Struct:
        changes = {}
        for field in shape.__struct_fields__:
            value = getattr(shape, field)
            # The schema's own numbers, such as times, must stay numbers.
            if field == "value" or (isinstance(value, str | list | dict | Struct) and field != "source_sequences"):
                changes[field] = self._by_field.get(field, self.value)(value)
        return replace(shape, **changes)

    def _history(self, messages: list[Message]) -> list[Message]:
        """A replacement shares with the last one the messages that it keeps, so those are not searched again."""

        def redacted(message: Message) -> tuple[Message, Message]:
            return message, self.value(message) if self.may_change(encode(message)) else message

        self._last_history = {id(one): self._last_history.get(id(one)) or redacted(one) for one in messages}
        return [self._last_history[id(message)][1] for message in messages]

    def _own(self, value: Any, redact: Callable[[str], str]) -> Any:
        match value:
            case str() if value not in self._own_words:
                return redact(value)
            case list():
                return [self._own(item, redact) for item in value]
            case dict():
                return {self._own(key, self._id): self._own(item, redact) for key, item in value.items()}
        return value

    def _replace(self, text: str) -> str:
        text, count = self._target.replace(text)
        self.replacements += count
        return text

    def _id(self, id: str) -> str:
        """The same id becomes the same new one wherever it stands, and two ids never become one."""
        if (redacted := self._replace(id)) == id:
            return id
        suffix = self._target.suffix(id)
        return redacted[: _ID_LENGTH - len(suffix)] + suffix

    def _object(self, old: dict[str, Any]) -> dict[str, Any]:
        new: dict[str, Any] = {}
        for key, value in old.items():
            if (redacted := self.text(key)) != key and (redacted in old or redacted in new):
                redacted += self._target.suffix(key)
            new[redacted] = self.value(value)
        return new

    def _copied(self, digest: str) -> str:
        if digest not in self._copies:
            return digest
        self.replacements += 1
        return self._copies[digest].digest

    def _detached(self, old: Detached) -> Detached:
        prefix, copy = self._prefix(old.prefix), self._copies.get(old.digest)
        length = old.length + len(prefix) - len(old.prefix)
        if copy:
            length = len(prefix) + (copy.size + 2) // 3 * 4 if prefix else copy.characters or copy.size
        return Detached(self._copied(old.digest), length, prefix)

    def _prefix(self, prefix: str) -> str:
        """What stands before the Base64 of a `data:` URL, which may give a file's name."""
        return prefix and f"data:{self._replace(prefix.removeprefix('data:').removesuffix(';base64,'))};base64,"

    def _base64(self, text: str) -> str:
        if (original := decode_base64(text)) is None:
            return self._replace(text)
        content = Content(self._target, original)
        redacted = content.redact(original, last=True)
        if content.matches and content.is_text:
            self.replacements += content.matches
            return b64encode(redacted).decode()
        self.in_binary = self.in_binary or content.matches > 0
        return text


def decode_base64(text: str) -> bytes | None:
    """Line breaks, missing padding, percent signs and the alphabet for URLs are all met in `data:` URLs."""
    try:
        return b64decode(unquote(text) + "==", altchars=b"-_" if "_" in text or "-" in text else None)
    except ValueError:
        return None
