"""A session as Markdown, for people to read."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import groupby
from urllib.parse import quote

from gateway.formats.captions import describe_mark, session_details
from gateway.formats.gaps import describe_gap
from gateway.formats.markdown_text import as_typed, escape, fenced, quoted, reply
from gateway.formats.parts import Code, Part, Step, Typed
from gateway.formats.transcript import Entry, read_entries
from gateway.formats.uploads import Uploads
from gateway.sessions.media_types import media_type_of
from gateway.sessions.snapshot import Snapshot
from persistence.schema.attachments import digest_in_link, link_to
from persistence.schema.gaps import Gap
from persistence.schema.messages import File, Reasoning, Text, WithUrl
from projections.marks import CompactionMark

# The media type that a block states for each upload, by digest. It is None for one that is only mentioned.
_Linked = dict[str, str | None]


async def write_markdown(snapshot: Snapshot) -> AsyncIterator[bytes]:
    summary = snapshot.summary
    listed = "".join(f"- {name}: {escape(value)}\n" for name, value in session_details(summary).items())
    yield f"# {escape(summary.title or summary.session_id)}\n\n{listed}".encode()
    linked = _Linked()
    async for entries in read_entries(snapshot):
        yield await asyncio.to_thread(_page, entries, linked)
    if snapshot.gap_at_end:
        yield f"\n{_gap(snapshot.gap_at_end)}\n".encode()
    async for text in _definitions(linked, Uploads(snapshot.attachments)):
        yield text
    if snapshot.damage:
        yield f"\n---\n\n**This session is damaged, and the export stops here:** {escape(snapshot.damage)}\n".encode()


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


def _page(entries: list[Entry], linked: _Linked) -> bytes:
    return "".join(f"\n{block}\n" for entry in entries for block in _entry(entry, linked)).encode()


def _gap(gap: Gap) -> str:
    return f"---\n\n**{describe_gap(gap)}**"


def _entry(entry: Entry, linked: _Linked) -> Iterator[str]:
    if entry.gap_before:
        yield _gap(entry.gap_before)
    if entry.caption:
        yield "## " + " · ".join(map(escape, entry.caption))
    yield from _parts(entry.parts, linked)
    for mark in entry.marks:
        yield f"---\n\n**{escape(describe_mark(mark))}**"
        if isinstance(mark, CompactionMark) and mark.summary and mark.summary.strip():
            yield quoted("Summary", mark.summary)
    for digest in entry.digests:
        linked.setdefault(digest, None)


def _parts(parts: Iterable[Part], linked: _Linked) -> Iterator[str]:
    for kind, alike in groupby(parts, type):
        if kind is Text:  # These are checked together, because indented code after a list would not be code.
            yield reply("\n\n".join(part.text for part in alike if isinstance(part, Text)))
        else:
            for part in alike:
                yield from _part(part, linked)


def _part(part: Part, linked: _Linked) -> Iterator[str]:
    if isinstance(part, Typed):
        yield as_typed(part.text)
    elif isinstance(part, Code):
        yield fenced(part.text, part.language)
    elif isinstance(part, Reasoning):
        yield quoted("Reasoning", part.text)
    elif isinstance(part, Step):
        yield f"**{escape(part.title)}**"
        yield from _parts(part.input, linked)
        output = part.output
        if part.outcome:
            yield f"{part.outcome}:" if output else f"{part.outcome}: no output"
        yield from _parts(output, linked)
    elif isinstance(part, WithUrl):
        yield _attachment(part, linked)


def _attachment(block: WithUrl, linked: _Linked) -> str:
    label, stated_type = (block.name or "file", block.media_type) if isinstance(block, File) else ("image", "")
    if digest := digest_in_link(block.url):
        linked[digest] = linked.get(digest) or stated_type[:200]
        target = f"[{block.url}]"
    else:
        target = "(" + quote(block.url, safe="%/:?#@!$&'*+,;=") + ")"
    # A viewer would fetch a remote image without asking, so a remote image is only linked.
    is_shown = not isinstance(block, File) and (digest or block.url.startswith("data:image/"))
    return f"{'!' if is_shown else ''}[{escape(label)}]{target}"
