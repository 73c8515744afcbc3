"""A session as one HTML file, which runs nothing and fetches nothing."""

import asyncio
import base64
import hashlib
import mimetypes
import re
from collections.abc import AsyncIterator, Iterable
from html import escape
from pathlib import Path

from gateway.formats.captions import describe_mark, session_details
from gateway.formats.gaps import describe_gap
from gateway.formats.parts import Code, Part, Step, Typed
from gateway.formats.transcript import Entry, read_entries
from gateway.formats.uploads import Uploads
from gateway.rendering.fragments import (
    LINK_ATTRIBUTES,
    code_colours,
    image,
    is_embedded_image,
    is_link,
    plain,
    reasoning,
)
from gateway.rendering.renderer import RENDERER, batches
from gateway.sessions.media_types import UNKNOWN_TYPE, media_type_of
from gateway.sessions.snapshot import Snapshot
from persistence.schema.attachments import digest_in_link, link_to
from persistence.schema.gaps import Gap
from persistence.schema.messages import Image, Reasoning, Text, WithUrl
from projections.marks import CompactionMark, Mark

_STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")
_RENDERED_AT_ONCE = 2**17  # characters. The renderer leaves texts plain once the HTML of one call is huge.
_WRITTEN_AT_ONCE = 2**16
_LONGEST_HINT = 80


async def write_html(snapshot: Snapshot) -> AsyncIterator[bytes]:
    yield await asyncio.to_thread(_head, snapshot)
    body = _Body(snapshot.log.scope, Uploads(snapshot.attachments))
    async for entries in read_entries(snapshot):
        async for piece in _joined(body.entries(entries)):
            yield piece
    if snapshot.gap_at_end:
        yield _gap(snapshot.gap_at_end).encode()
    if snapshot.damage:
        cause = escape(snapshot.damage)
        yield f"<p><strong>This session is damaged, and the export stops here:</strong> {cause}</p>".encode()
    yield b"</main></body></html>\n"


async def _joined(pieces: AsyncIterator[str]) -> AsyncIterator[bytes]:
    """Each piece of an export costs a write to the socket."""
    joined = bytearray()
    async for piece in pieces:
        joined += piece.encode()
        if len(joined) >= _WRITTEN_AT_ONCE:
            yield bytes(joined)
            joined.clear()
    yield bytes(joined)


def _gap(gap: Gap) -> str:
    return f'<p class="gap"><strong>{describe_gap(gap)}</strong></p>\n'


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
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{style}</style></head>\n"
        f"<body><header><h1>{title}</h1><ul>{facts}</ul></header>\n<main>\n"
    ).encode()


class _Body:
    """Writes messages in pieces, because an upload may be far larger than memory."""

    def __init__(self, scope: str, uploads: Uploads) -> None:
        self._scope, self._uploads = scope, uploads

    async def entries(self, entries: list[Entry]) -> AsyncIterator[str]:
        texts = [part.text for entry in entries for part in entry.parts if isinstance(part, Text | Reasoning)]
        rendered = self._rendered(texts)
        for entry in entries:
            if entry.gap_before:
                yield _gap(entry.gap_before)
            if entry.caption:
                yield f'<article class="{entry.role}">\n<h2 class="notes">{escape(" · ".join(entry.caption))}</h2>\n'
            async for html in self._parts(entry.parts, rendered):
                yield html
            for digest in entry.digests:  # Any that is still to be written is only mentioned, as in a text.
                if (start := await self._uploads.begin(digest)) is not None:
                    async for html in self._upload(digest, start, Image(link_to(digest))):
                        yield html
            if entry.caption:
                yield "</article>\n"
            for mark in entry.marks:
                yield await self._mark(mark)

    async def _mark(self, mark: Mark) -> str:
        html = f"<strong>{escape(describe_mark(mark))}</strong>"
        if not isinstance(mark, CompactionMark):
            return f'<p class="mark {mark.status}">{html}</p>\n'
        if summary := (await RENDERER.render([mark.summary or ""], self._scope))[0]:
            html += f"<details><summary>Summary</summary>{_below_captions(summary)}</details>"
        return f'<div class="mark">{html}</div>\n'

    async def _rendered(self, texts: list[str]) -> AsyncIterator[str]:
        """A trip to the renderer's process costs more than most texts do, so they go together."""
        for batch in batches(texts, len, _RENDERED_AT_ONCE):
            for html in await RENDERER.render(batch, self._scope):
                yield html

    async def _parts(self, parts: Iterable[Part], rendered: AsyncIterator[str]) -> AsyncIterator[str]:
        for part in parts:
            if isinstance(part, Text | Reasoning):
                html = _below_captions(await anext(rendered))
                yield html if isinstance(part, Text) else reasoning(html)
            elif isinstance(part, Typed):
                yield f'<p class="typed">{escape(part.text)}</p>\n'
            elif isinstance(part, Code):
                yield plain(part.text)
            elif isinstance(part, Step):
                async for html in self._step(part, rendered):
                    yield html
            elif (digest := digest_in_link(part.url)) and (start := await self._uploads.begin(digest)) is not None:
                async for html in self._upload(digest, start, part):
                    yield html
            elif digest and self._uploads.was_written(digest):
                yield f'<p><a href="#{digest}">{escape(_label(part))} (see above)</a></p>\n'
            else:
                yield f"<p>{_attachment(part)}</p>\n"

    async def _step(self, step: Step, rendered: AsyncIterator[str]) -> AsyncIterator[str]:
        title, given, output = escape(step.title), step.input, step.output
        if step.outcome == "Error":
            title += ' <strong class="failed">failed</strong>'
        if not (given or output):
            yield f'<p class="step">{title}{" (no output)" if step.result else ""}</p>\n'
            return
        yield f"<details><summary>{title}{''.join(map(_hint, given))}</summary>\n"
        yield "".join(plain(code.text) for code in given)
        if step.outcome:
            yield f'<p class="notes">{step.outcome}{"" if output else ": no output"}</p>\n'
        async for html in self._parts(output, rendered):
            yield html
        yield "</details>\n"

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


def _hint(arguments: Code) -> str:
    start = arguments.text[:_LONGEST_HINT].replace(":\n", ":").replace("\n", " · ")
    return f" <code>{escape(start)}{'…' if len(arguments.text) > _LONGEST_HINT else ''}</code>"


def _below_captions(html: str) -> str:
    """A reply's headings rank below the speakers'. All text in the renderer's HTML is escaped, so these are tags."""
    return re.sub(r"(</?h)([1-6])>", lambda tag: f"{tag[1]}{min(int(tag[2]) + 2, 6)}>", html)
