"""How blocks name attachments, which are kept outside the logs. No I/O.

An upload is named by its **link**, `/blobs/DIGEST`, and that is stored and returned like any other URL. A large `data:`
URL is **detached**: its bytes become an attachment, and the log holds the link with a fragment that says how to make
the URL again. No caller may send such a URL, and none is ever given one.
"""

import binascii
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from msgspec import Raw
from msgspec.structs import replace

from persistence.errors import InvalidParams
from persistence.schema.events import Event, OneMessage, Replacement
from persistence.schema.messages import Block, File, Image, Message, ToolResult, WithUrl, flatten

LINK_PREFIX = "/blobs/"
SHORTEST_DETACHED = 4096  # A file of its own would take more disk than a shorter URL does.

_DIGEST = "([0-9a-f]{64})"
LINK = re.compile(LINK_PREFIX + _DIGEST)
_LINK_IN_JSON = re.compile(LINK.pattern.encode())
_DETACHED = re.compile(LINK_PREFIX + _DIGEST + r"#([0-9]{1,12}),(data:.*,|)", re.DOTALL)
_DETACHED_IN_JSON = re.compile(_LINK_IN_JSON.pattern + b"#")
_DETACHED_LENGTH_IN_JSON = re.compile(b'"url":"' + _DETACHED_IN_JSON.pattern + b'([0-9]{1,12}),("?)')
_BASE64_PREFIX = re.compile(r"data:[^,]{0,200};base64,")

Payloads = dict[str, bytes]  # the contents of attachments, by digest
ChangeUrl = Callable[[str], str]


class Detached(NamedTuple):
    digest: str
    length: int  # of the `data:` URL that it stands for
    prefix: str  # That URL is this and then the bytes in Base64. If this is empty, the bytes are the URL itself.

    @classmethod
    def parse(cls, url: str) -> Self | None:
        found = _DETACHED.fullmatch(url)
        return cls(found[1], int(found[2]), found[3]) if found else None

    @property
    def url(self) -> str:
        return f"{link_to(self.digest)}#{self.length},{self.prefix}"

    def data_url(self, content: bytes | bytearray) -> str:
        if not self.prefix:
            return content.decode()
        # Cutting it to its length takes off the padding, if it was sent with none.
        return (self.prefix + binascii.b2a_base64(content, newline=False).decode())[: self.length]


def link_to(digest: str) -> str:
    return LINK_PREFIX + digest


def digest_in_link(url: str) -> str | None:
    return found[1] if (found := LINK.fullmatch(url)) else None


def digests_in(text: bytes) -> set[str]:
    """Every attachment that some JSON refers to. A link counts wherever it stands, as in Markdown or in `meta`."""
    return {digest.decode() for digest in _LINK_IN_JSON.findall(text)}


def may_hold_link(text: bytes) -> bool:
    """Whether some JSON may have a block whose URL is a link, or is detached."""
    return b'"url":"/blobs/' in text


def may_hold_detached(text: bytes | Raw) -> bool:
    """A quick test of JSON, which saves decoding nearly all of it."""
    return _DETACHED_IN_JSON.search(text) is not None


def detached_length(text: bytes, *, only_unlinkable: bool) -> int:
    """The length of the `data:` URLs that some JSON stands for, or of those that were not in Base64.

    The JSON is not decoded, so a lookalike in `meta` counts too.
    """
    if not may_hold_detached(text):
        return 0
    found = _DETACHED_LENGTH_IN_JSON.findall(text)
    return sum(int(length) for _, length, has_no_prefix in found if has_no_prefix or not only_unlinkable)


def may_hold_data_url(text: bytes) -> bool:
    return b'"url":"data:' in text


def detach(url: str, payloads: Payloads) -> str:
    """The URL as it is stored. Its bytes are added to `payloads`, if it is a large `data:` URL."""
    if len(url) < SHORTEST_DETACHED or not url.startswith("data:"):
        return url
    prefix, content = _split(url)
    payloads[digest := hashlib.sha256(content).hexdigest()] = content
    return Detached(digest, len(url), prefix).url


def as_link(url: str) -> str:
    """The form in which URLs are compared. It is the same whether an attachment is inline, detached or lost."""
    detached = Detached.parse(detach(url, {}))
    return link_to(detached.digest) if detached else url


def detach_all(events: Sequence[Event]) -> tuple[list[Event], Payloads]:
    payloads = Payloads()
    return [event_with_urls(event, lambda url: detach(url, payloads)) for event in events], payloads


def refuse_detached(data: object) -> None:
    """Such a URL would not read back equal, and a few of them could stand for any amount of memory."""
    for message in messages_in(data):
        refuse_detached_in(message.content, message.id)


def refuse_detached_in(blocks: list[Block], message_id: str) -> None:
    for block in blocks:
        if type(block) is ToolResult:
            refuse_detached_in(block.content, message_id)
        elif (type(block) is Image or type(block) is File) and Detached.parse(block.url):
            raise InvalidParams(f"the URL of an attachment in message {message_id!r} must end before its `#`")


def messages_in(data: object) -> Sequence[Message]:
    """The messages of an event's data, whether they are for the history or for the context."""
    if isinstance(data, OneMessage):
        return (data.message,)
    return data.messages if isinstance(data, Replacement) else ()


def urls_in(blocks: Iterable[Block]) -> Iterator[str]:
    return (block.url for block in flatten(blocks) if isinstance(block, WithUrl))


def event_with_urls(event: Event, change: ChangeUrl) -> Event:
    """This and `message_with_urls` change nothing in place, and return the same object if no URL changes."""
    messages = messages_in(event.data)
    changed = [message_with_urls(message, change) for message in messages]
    if _are_same(changed, messages):
        return event
    fields = {"message": changed[0]} if isinstance(event.data, OneMessage) else {"messages": changed}
    return replace(event, data=replace(event.data, **fields))


def message_with_urls(message: Message, change: ChangeUrl) -> Message:
    content = _blocks_with_urls(message.content, change)
    return message if content is message.content else replace(message, content=content)


def _blocks_with_urls(blocks: list[Block], change: ChangeUrl) -> list[Block]:
    def changed(block: Block) -> Block:
        if isinstance(block, WithUrl) and (url := change(block.url)) != block.url:
            return replace(block, url=url)
        if isinstance(block, ToolResult) and (content := _blocks_with_urls(block.content, change)) is not block.content:
            return replace(block, content=content)
        return block

    return blocks if _are_same(new := list(map(changed, blocks)), blocks) else new


def _are_same(ones: Sequence[object], others: Sequence[object]) -> bool:
    return all(one is other for one, other in zip(ones, others, strict=True))


def _split(url: str) -> tuple[str, bytes]:
    """Base64 is decoded only if encoding it again gives the same text. With line breaks, it would not."""
    if prefix := _BASE64_PREFIX.match(url):
        with suppress(ValueError):
            text = url[prefix.end() :].encode("ascii")
            text += b"=" * (-len(text) % 4)
            if binascii.b2a_base64(content := binascii.a2b_base64(text), newline=False) == text:
                return prefix[0], content
    return "", url.encode()
