"""A session as Markdown, for people to read."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

from gateway.formats.captions import message_caption, session_details
from gateway.formats.gaps import describe_gap
from gateway.formats.uploads import Uploads
from gateway.sessions.media_types import media_type_of
from gateway.sessions.snapshot import Snapshot
from persistence.schema.attachments import digest_in_link, digests_in, link_to
from persistence.schema.events import encode
from persistence.schema.gaps import Gap
from persistence.schema.messages import Block, File, Reasoning, Text, ToolCall, ToolResult, WithUrl, decode_message
from projections.history import Item

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MAY_STAY_OPEN = re.compile(r"```|~~~|<[!?]|<(?:script|pre|style|textarea)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>#&~|]|(?<![^\W_])_|_(?![^\W_])")

# The media type that a block states for each upload, by digest. It is None for one that is only mentioned.
_Linked = dict[str, str | None]


async def write_markdown(snapshot: Snapshot) -> AsyncIterator[bytes]:
    summary = snapshot.summary
    listed = "".join(f"- {name}: {_escape(value)}\n" for name, value in session_details(summary).items())
    yield f"# {_escape(summary.title or summary.session_id)}\n\n{listed}".encode()
    linked = _Linked()
    async for items in snapshot.items():
        yield await asyncio.to_thread(_page, items, linked)
    if snapshot.gap_at_end:
        yield f"\n{_gap(snapshot.gap_at_end)}\n".encode()
    async for text in _definitions(linked, Uploads(snapshot.attachments)):
        yield text
    if snapshot.damage:
        yield f"\n---\n\n**This session is damaged, and the export stops here:** {_escape(snapshot.damage)}\n".encode()


async def _definitions(linked: _Linked, uploads: Uploads) -> AsyncIterator[bytes]:
    """The targets of the links to uploads. They come last, where they are not in a reader's way."""
    for digest, stated_type in linked.items():
        link, start = link_to(digest), await uploads.begin(digest)
        if start is None:
            yield f"\n[{link}]: {link}\n".encode()
            continue
        if stated_type is None:
            yield f"\nAttached: [{link}]\n".encode()
        yield f"\n[{link}]: data:{media_type_of(stated_type or '', start)};base64,".encode()
        async for text in uploads.in_base64(digest):
            yield text
        yield b"\n"


def _page(items: list[Item], linked: _Linked) -> bytes:
    return "".join(f"\n{part}\n" for item in items for part in _item(item, linked)).encode()


def _gap(gap: Gap) -> str:
    return f"---\n\n**{describe_gap(gap)}**"


def _item(item: Item, linked: _Linked) -> Iterator[str]:
    if item.gap_before:
        yield _gap(item.gap_before)
    message = decode_message(item.message)
    yield "## " + " · ".join(map(_escape, message_caption(message)))
    yield from _blocks(message.content, linked, verbatim=message.role == "tool")
    for digest in sorted(digests_in(bytes(item.message))):
        linked.setdefault(digest, None)


def _blocks(blocks: Iterable[Block], linked: _Linked, *, verbatim: bool) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Text):
            yield _fenced(block.text) if verbatim else _close_open_block(block.text)
        elif isinstance(block, Reasoning):
            yield "> **Reasoning**\n>\n> " + re.sub(r"\r\n?|\n", "\n> ", block.text)
        elif isinstance(block, ToolCall):
            yield f"**Tool call:** {_escape(block.name)} ({_escape(block.id)})"
            yield _fenced(block.arguments, "json")
        elif isinstance(block, ToolResult):
            yield f"**Tool {'error' if block.is_error else 'result'}** ({_escape(block.call_id)})"
            yield from _blocks(block.content, linked, verbatim=True)
        elif isinstance(block, WithUrl):
            yield _attachment(block, linked)
        else:
            yield _fenced(encode(block.value).decode(), "json")


def _attachment(block: WithUrl, linked: _Linked) -> str:
    label, stated_type = (block.name or "file", block.media_type) if isinstance(block, File) else ("image", "")
    if digest := digest_in_link(block.url):
        linked[digest] = linked.get(digest) or stated_type[:200]
        target = f"[{block.url}]"
    else:
        target = "(" + quote(block.url, safe="%/:?#@!$&'*+,;=") + ")"
    # A viewer would fetch a remote image without asking, so a remote image is only linked.
    is_shown = not isinstance(block, File) and (digest or block.url.startswith("data:image/"))
    return f"{'!' if is_shown else ''}[{_escape(label)}]{target}"


def _close_open_block(text: str) -> str:
    """A code fence or an HTML block that the text leaves open would swallow the messages after it."""
    if not _MAY_STAY_OPEN.search(text):
        return text
    last = _block_parser().parse(f"{text}\n\n# next")[-1]
    if last.type == "heading_close":
        return text
    return f"{text}\n{last.markup}" if last.type == "fence" else _fenced(text)


@cache
def _block_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # It is imported late so that the gateway starts faster.

    return MarkdownIt("commonmark").disable("inline")


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
