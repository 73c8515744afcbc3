"""Turns the parts of one Claude Code line into the gateway's blocks and sources.

The client's Claude Agent SDK adapter does the same. `tests/formats/test_claude_code_agreement.py` holds the two equal.
"""

import re

from gateway.formats.json_lines import Json, mapping

# Claude Code writes these under the user's role, though no person typed them. The key becomes the message's source.
_INJECTED = {
    "interruption": re.compile(r"\[Request interrupted by user[^\]]*\]"),
    "command": re.compile(r"\s*<(command-(name|message)|local-command-\w+|bash-(input|stdout|stderr))>"),
    "context": re.compile(
        r"\s*<(session-start-hook|tick|goal|task-notification)>"
        r"|\s*<(system-reminder|ide_opened_file|ide_selection)>(?:(?!</\2>).)*+</\2>\s*\Z",
        re.DOTALL,
    ),
}


def injected_kind(row: Json, content: list[Json]) -> str | None:
    """The kind of source that a `user` line gets, or None if it is a person's prompt."""
    if row.get("isCompactSummary"):
        return "compaction"
    if row.get("isMeta") or mapping(row.get("origin")).get("kind") not in (None, "human", "user", "cli"):
        return "context"
    kinds = [
        next((kind for kind, pattern in _INJECTED.items() if pattern.match(block.get("text", ""))), None)
        for block in content
    ]
    return kinds[0] if kinds and all(kinds) else None
