"""The table of export formats, and the writers of the two that can be imported again."""

from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from msgspec.structs import replace

from gateway.formats.html import write_html
from gateway.formats.markdown import write_markdown
from gateway.sessions.snapshot import Snapshot
from persistence.schema.events import Event, encode, encode_lines


class Format(NamedTuple):
    suffixes: tuple[str, ...]  # The first is the one that is written.
    content_type: str
    write: Callable[[Snapshot], AsyncIterator[bytes]]


async def _write_events(snapshot: Snapshot) -> AsyncIterator[bytes]:
    # The logId is what tells this file from another tool's log, so there always is one.
    yield encode_lines([replace(snapshot.header, log_id=snapshot.header.identity)])
    count = 0
    async for lines in snapshot.events():
        count += len(lines)
        yield b"\n".join([*lines, b""])
    if snapshot.damage:
        time, data = snapshot.summary.updated_at, {"cause": snapshot.damage}
        yield encode_lines([Event(type="x-export-damage", seq=count, time=time, data=data, ignorable=True)])


async def _write_json(snapshot: Snapshot) -> AsyncIterator[bytes]:
    head = {
        "format": "sessiongate",
        "version": 1,
        "session": snapshot.summary,
        "titleIsSet": snapshot.title_is_set,
        "seq": snapshot.seq,
        "messages": [],
    }
    yield encode(head).removesuffix(b"]}")
    before = b"\n"
    async for items in snapshot.items():
        if items:
            yield before + b",\n".join(map(encode, items))
            before = b",\n"
    damage = b',"damage":' + encode({"cause": snapshot.damage}) if snapshot.damage else b""
    yield b"\n]" + damage + b"}\n"


FORMATS = {
    "markdown": Format((".md", ".markdown"), "text/markdown; charset=utf-8", write_markdown),
    "html": Format((".html", ".htm"), "text/html; charset=utf-8", write_html),
    "json": Format((".json",), "application/json", _write_json),
    "events": Format((".jsonl", ".ndjson"), "application/x-ndjson", _write_events),
}
