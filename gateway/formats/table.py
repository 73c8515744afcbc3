"""The table of formats. To add one, write its module and list it here. `sessiongate/` reads our own exports."""

from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from gateway.formats.html import write_html
from gateway.formats.markdown import write_markdown
from gateway.formats.sessiongate.document import write_document
from gateway.formats.sessiongate.log import write_log
from gateway.sessions.snapshot import Snapshot


class Tool(NamedTuple):
    """Another program's transcripts, which can be imported."""

    # The module that has `recognises(first_line)` and `read(lines)`. It is named and not imported, because the server
    # loads this table and never reads a transcript.
    reader: str
    home: str = ""  # The tool's folder in the user's home,
    home_variable: str = ""  # the environment variable that moves that folder,
    folders: tuple[str, ...] = ()  # and the folders in it that hold transcripts.


class Export(NamedTuple):
    """A kind of file that a session can be written to."""

    suffixes: tuple[str, ...]  # A download gets the first of them.
    content_type: str
    write: Callable[[Snapshot], AsyncIterator[bytes]]


# The first tool that recognises a file reads it, so those with the loosest checks come last.
FORMATS: dict[str, Tool | Export] = {
    "dsh": Tool("dsh.reader", ".dsh", "DSH_HOME", ("sessions",)),
    "claude-code": Tool("claude_code.reader", ".claude", "CLAUDE_CONFIG_DIR", ("projects",)),
    "codex": Tool("codex.reader", ".codex", "CODEX_HOME", ("sessions", "archived_sessions")),
    "openai": Tool("openai_list"),
    "markdown": Export((".md", ".markdown"), "text/markdown; charset=utf-8", write_markdown),
    "html": Export((".html", ".htm"), "text/html; charset=utf-8", write_html),
    "json": Export((".json",), "application/json", write_document),
    "events": Export((".jsonl", ".ndjson"), "application/x-ndjson", write_log),
}
TOOLS = [format for format in FORMATS.values() if isinstance(format, Tool)]
EXPORTS = {name: format for name, format in FORMATS.items() if isinstance(format, Export)}
