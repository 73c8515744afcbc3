"""Finds the session that a transcript belongs in, or makes it."""

import os
from collections.abc import AsyncIterator
from itertools import count
from pathlib import Path

from gateway.formats.json_lines import Json
from gateway.formats.steps import Header, digest_of
from gateway.remote import Remote
from persistence.errors import NotFound

_FREE_IDS = 3  # A free id may be that of a deleted session, so the search stops only after this many.


class Deleted(Exception):
    """The transcript was imported before, and its session has been deleted here."""


async def candidates(gateway: Remote, header: Header, path: Path, again: bool) -> AsyncIterator[tuple[Json, bool]]:
    """Yields (`session.peek` result, is new) for each session that may hold this transcript, then for a new one."""
    # The path is left out, because a file that was moved is still the same transcript.
    identity: Json = {"tool": header.tool, "sessionId": header.session_id}
    if header.dated:
        identity["createdAt"] = header.created_at
    key = digest_of(identity)
    free: list[str] = []
    for number in count(1):
        session_id = header.session_id if number == 1 else f"{header.session_id[:180]}-{key[:6]}-{number}"
        try:
            peek = await gateway.call("session.peek", sessionId=session_id)
        except NotFound:
            free.append(session_id)
            if len(free) == _FREE_IDS:
                break
            continue
        if identity.items() <= (peek["projections"].get("importSource") or {}).items():
            yield peek, False
        elif peek["seq"] == -1 and peek["session"]["createdAt"] == header.created_at:
            free.append(session_id)  # An earlier import made this session, and was killed before it wrote to it.
            break
    source = identity | {"version": header.version, "path": os.fsencode(path.absolute()).decode(errors="replace")}
    optional = {"cwd": header.cwd, "parentSessionId": header.parent_id, "once": None if again else key}
    try:
        await gateway.call(
            "session.import",
            sessionId=free[0],
            source=source,
            messages=[],
            createdAt=header.created_at,
            **{name: value for name, value in optional.items() if value},
        )
    except NotFound:
        raise Deleted from None
    yield await gateway.call("session.peek", sessionId=free[0]), True
