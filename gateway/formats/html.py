"""A session as one HTML file, which runs nothing and fetches nothing."""

import asyncio
import base64
import hashlib
from collections.abc import AsyncIterator, Iterable
from html import escape
from pathlib import Path

from gateway.formats.captions import message_caption, session_details
from gateway.formats.gaps import describe_gap
from gateway.rendering.fragments import code_colours, image, plain
from gateway.rendering.renderer import RENDERER
from gateway.sessions.snapshot import Snapshot
from persistence.schema.events import encode
from persistence.schema.gaps import Gap
from persistence.schema.messages import Block, Image, Reasoning, Text, ToolCall, ToolResult, decode_message

_STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")


async def write_html(snapshot: Snapshot) -> AsyncIterator[bytes]:
    yield await asyncio.to_thread(_head, snapshot)
    async for items in snapshot.items():
        for item in items:
            if item.gap_before:
                yield _gap(item.gap_before)
            message = decode_message(item.message)
            notes = escape(" · ".join(message_caption(message)))
            body = await _blocks(message.content, snapshot.log.scope, verbatim=message.role == "tool")
            yield f'<article class="{message.role}">\n<h2 class="notes">{notes}</h2>\n{body}</article>\n'.encode()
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


async def _blocks(blocks: Iterable[Block], scope: str, *, verbatim: bool) -> str:
    return "".join([await _block(block, scope, verbatim=verbatim) for block in blocks])


async def _block(block: Block, scope: str, *, verbatim: bool) -> str:
    if isinstance(block, Text | Reasoning):
        html = plain(block.text) if verbatim else (await RENDERER.render([block.text], scope))[0]
        return html if isinstance(block, Text) else _folded("Reasoning", html)
    if isinstance(block, ToolCall):
        return _folded(f"Tool call: {block.name} ({block.id})", plain(block.arguments))
    if isinstance(block, ToolResult):
        label = f"Tool {'error' if block.is_error else 'result'} ({block.call_id})"
        return _folded(label, await _blocks(block.content, scope, verbatim=True))
    if isinstance(block, Image):
        return f"<p>{image(block.url, '')}</p>\n"
    return plain(encode(block.value).decode())


def _folded(label: str, html: str) -> str:
    return f"<details><summary>{escape(label)}</summary>\n{html}</details>\n"
