"""The table of exports. To add one, write its module and list it here."""

from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from gateway.formats.html import write_html
from gateway.formats.markdown import write_markdown
from gateway.formats.sessiongate.document import write_document
from gateway.formats.sessiongate.log import write_log
from gateway.sessions.snapshot import Snapshot


class Export(NamedTuple):
    """A kind of file that a session can be written to."""

    suffixes: tuple[str, ...]  # A download gets the first of them.
    content_type: str
    write: Callable[[Snapshot], AsyncIterator[bytes]]


EXPORTS = {
    "markdown": Export((".md", ".markdown"), "text/markdown; charset=utf-8", write_markdown),
    "html": Export((".html", ".htm"), "text/html; charset=utf-8", write_html),
    "json": Export((".json",), "application/json", write_document),
    "events": Export((".jsonl", ".ndjson"), "application/x-ndjson", write_log),
}
