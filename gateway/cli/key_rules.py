"""Finding likely keys in text, with the rules of Betterleaks. It works in memory, and asks no service about a key."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gateway.extras import require_extra
from gateway.sessions.redaction.redactor import DATA_URL_IN_TEXT
from gateway.sessions.redaction.target import MARK

# The library's rules are for source code, and want a space or a quote after a key. Prose has punctuation there.
_END_IN_PROSE = re.compile(r"(?<=[\w-]{20})(?=[,:!?*&<>)\]}]|\.(?!\w)|[^\x00-\x7f])", re.ASCII)
_REST_OF_WORD = r"[A-Za-z0-9_-]*"
# It knows these makers' keys only at exact lengths, and an AWS id only beside its secret.
_MORE_RULES = {
    "anthropic-key": re.compile(r"sk-ant-[a-z]{3,5}\d\d-[\w-]{32,}", re.ASCII),
    "openai-key": re.compile(r"sk-(?:proj|svcacct|admin)-[\w-]{32,}", re.ASCII),
    "aws-access-key-id": re.compile(r"\bA[KS]IA[A-Z0-9]{16}\b(?<!EXAMPLE)"),
}


class Key(NamedTuple):
    text: str
    rule: str
    confidence: str


class Rules:
    def __init__(self) -> None:
        require_extra("secrets", "this command")
        from betterleaks import scan_string

        self._scan_string = scan_string

    def keys_in(self, text: str) -> list[Key]:
        # The library would take a NUL for the end of the text.
        text = DATA_URL_IN_TEXT.sub(" ", text).replace("\0", " ")
        keys = list(self._scan(text))
        if (spaced := _END_IN_PROSE.sub(" ", text)) != text:
            keys += (key for key in self._scan(spaced) if key.confidence == "high")
        keys += (Key(found, rule, "medium") for rule, pattern in _MORE_RULES.items() for found in pattern.findall(text))
        # A rule may match only the start of a longer key, and redacting that would leave the rest.
        whole = ((key, re.search(re.escape(key.text) + _REST_OF_WORD, text)) for key in keys if not _is_mark(key))
        return [key._replace(text=found[0]) for key, found in whole if found]

    def _scan(self, text: str) -> Iterator[Key]:
        for finding in self._scan_string(text):
            yield Key(finding.secret, finding.rule_id, finding.confidence)
            for part in (part for parts in finding.component_sets for part in parts["components"]):
                if "secret" in part["rule_id"]:  # Other parts of a credential, such as a user's name, are not secret.
                    yield Key(part["match"]["value"], part["rule_id"], finding.confidence)


def _is_mark(key: Key) -> bool:
    """What is left of `password=[redacted]` still looks like a password."""
    return MARK.strip("[]") in key.text


def lines_of(value: Any, name: str = "") -> Iterator[str]:
    """Each string in some JSON, after its key, which is often all that shows it to be a password."""
    match value:
        case str():
            inner = None
            if value.startswith(("{", "[")):  # A tool's arguments are JSON, whose escapes could hide a key.
                with suppress(msgspec.DecodeError, RecursionError):
                    inner = msgspec.json.decode(value)
            yield from lines_of(inner) if inner else [f"{name}: {value}"]
        case list():
            for item in value:
                yield from lines_of(item, name)
        case dict():
            for key, item in value.items():
                yield from lines_of(item, key)
