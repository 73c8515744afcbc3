"""A session as one HTML file, which runs nothing and fetches nothing."""

import asyncio
import base64
import hashlib
import mimetypes
from collections.abc import AsyncIterator, Iterable
from html import escape
from pathlib import Path

from gateway.formats.captions import message_caption, session_details
from gateway.formats.gaps import describe_gap
from gateway.formats.uploads import Uploads
from gateway.rendering.fragments import LINK_ATTRIBUTES, code_colours, image, is_embedded_image, is_link, plain
from gateway.rendering.renderer import RENDERER
from gateway.sessions.media_types import UNKNOWN_TYPE, media_type_of
from gateway.sessions.snapshot import Snapshot
from persistence.schema.attachments import digest_in_link, digests_in, link_to
from persistence.schema.events import encode
from persistence.schema.gaps import Gap
from persistence.schema.messages import Block, Image, Reasoning, Text, ToolCall, ToolResult, WithUrl, decode_message

_STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")
_FOLD_END = "</details>\n"


async def write_html(snapshot: Snapshot) -> AsyncIterator[bytes]:
    yield await asyncio.to_thread(_head, snapshot)
    body = _Body(snapshot.log.scope, Uploads(snapshot.attachments))
    async for items in snapshot.items():
        for item in items:
            if item.gap_before:
                yield _gap(item.gap_before)
            async for html in body.message(bytes(item.message)):
                yield html.encode()
    if snapshot.gap_at_end:
        yield _gap(snapshot.gap_at_end)
    if snapshot.damage:
        cause = escape(snapshot.damage)
        yield f"<p><strong>This session is damaged, and the export stops here:</strong> {cause}</p>".encode()
    yield b"</body></html>\n"


def _gap(gap: Gap) -> bytes:
    return f'<p class="gap"><strong>{describe_gap(gap)}</strong></p>\n'.encode()


def _head(snapshot: Snapshot) -> bytes:
    summary = snapshot.summary
    style = (
        f"{_STYLE}@media print, (prefers-color-scheme: light) {{\n{code_colours('default', 'body')}}}\n"
        f"@media screen and (prefers-color-scheme: dark) {{\n{code_colours('github-dark', 'body')}}}\n"
    )
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    title = escape(summary.title or summary.session_id)
    facts = "".join(f"<li>{name}: {escape(value)}</li>" for name, value in session_details(summary).items())
    return (
        '<!doctype html>\n<html><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{style}</style></head>\n"
        f"<body><header><h1>{title}</h1><ul>{facts}</ul></header>\n"
    ).encode()


class _Body:
    """Writes messages in pieces, because an upload may be far larger than memory."""

    def __init__(self, scope: str, uploads: Uploads) -> None:
        self._scope, self._uploads = scope, uploads

    async def message(self, text: bytes) -> AsyncIterator[str]:
        message = decode_message(text)
        notes = escape(" · ".join(message_caption(message)))
        yield f'<article class="{message.role}">\n<h2 class="notes">{notes}</h2>\n'
        async for html in self._blocks(message.content, verbatim=message.role == "tool"):
            yield html
        for digest in sorted(digests_in(text)):  # Any that is still to be written is only mentioned, as in a text.
            if (start := await self._uploads.begin(digest)) is not None:
                async for html in self._upload(digest, start, Image(link_to(digest))):
                    yield html
        yield "</article>\n"

    async def _blocks(self, blocks: Iterable[Block], *, verbatim: bool) -> AsyncIterator[str]:
        for block in blocks:
            if isinstance(block, Text | Reasoning):
                html = plain(block.text) if verbatim else (await RENDERER.render([block.text], self._scope))[0]
                yield html if isinstance(block, Text) else _fold("Reasoning") + html + _FOLD_END
            elif isinstance(block, ToolCall):
                yield _fold(f"Tool call: {block.name} ({block.id})") + plain(block.arguments) + _FOLD_END
            elif isinstance(block, ToolResult):
                yield _fold(f"Tool {'error' if block.is_error else 'result'} ({block.call_id})")
                async for html in self._blocks(block.content, verbatim=True):
                    yield html
                yield _FOLD_END
            elif not isinstance(block, WithUrl):
                yield plain(encode(block.value).decode())
            elif (digest := digest_in_link(block.url)) and (start := await self._uploads.begin(digest)) is not None:
                async for html in self._upload(digest, start, block):
                    yield html
            elif digest and self._uploads.was_written(digest):
                yield f'<p><a href="#{digest}">{escape(_label(block))} (see above)</a></p>\n'
            else:
                yield f"<p>{_attachment(block)}</p>\n"

    async def _upload(self, digest: str, start: bytes, block: WithUrl) -> AsyncIterator[str]:
        media_type = media_type_of("", start)
        if isinstance(block, Image) and is_embedded_image(prefix := f"data:{media_type};base64,"):
            before, after = f'<img src="{prefix}', '" alt="">'
        else:
            before, after = _download(block, media_type, ";base64")
        yield f'<p id="{digest}">{before}'
        async for text in self._uploads.in_base64(digest):
            yield text.decode()
        yield f"{after}</p>\n"


def _attachment(block: WithUrl) -> str:
    """An image or a file that is not an upload, or is a missing one."""
    if isinstance(block, Image) and (is_embedded_image(block.url) or is_link(block.url)):
        return image(block.url, "")
    if is_link(block.url):
        return f'<a href="{escape(block.url)}" {LINK_ATTRIBUTES}>{escape(_label(block))}</a>'
    if block.url.startswith("data:"):
        prefix, _, content = block.url.removeprefix("data:").partition(",")
        before, after = _download(block, prefix.partition(";")[0], ";base64" if prefix.endswith(";base64") else "")
        return before + escape(content) + after
    return escape(f"[{_label(block)}]")


def _download(block: WithUrl, media_type: str, encoding: str) -> tuple[str, str]:
    """What goes around some bytes to make a link that saves them. It hides their type, so no browser runs them."""
    name = (not isinstance(block, Image) and block.name) or "attachment" + (mimetypes.guess_extension(media_type) or "")
    return f'<a download="{escape(name)}" href="data:{UNKNOWN_TYPE}{encoding},', f'">{escape(name)}</a>'


def _label(block: WithUrl) -> str:
    return "image" if isinstance(block, Image) else block.name or "file"


def _fold(label: str) -> str:
    return f"<details><summary>{escape(label)}</summary>\n"
