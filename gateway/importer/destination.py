"""Finds the session that a transcript belongs in, or makes it."""

import os
from collections.abc import AsyncIterator
from itertools import count
from pathlib import Path

from gateway.formats.steps import Header, Json, digest_of
from gateway.importer.sender import Gateway
from persistence.errors import NotFound

_FREE_IDS = 3  # The search goes on past a free id, which may be one whose session was deleted.


class Deleted(Exception):
    """The transcript was imported before, and its session has been deleted here."""


async def sessions_for(gateway: Gateway, header: Header, path: Path, again: bool) -> AsyncIterator[tuple[Json, bool]]:
    """The state of each session that may hold this transcript, and last of all a new one, marked True."""
    # Not the path: a file that was moved is still the same source.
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
            free.append(session_id)  # A run that was killed between its first two writes.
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
