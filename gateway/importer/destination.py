"""Finds the session that a transcript belongs in, or makes it."""

from collections.abc import AsyncIterator
from contextlib import closing
from itertools import count

from gateway.formats.json_lines import Json
from gateway.formats.steps import Header, digest_of
from gateway.importer.reading import Reading
from gateway.importer.stored import Stored
from gateway.remote import Remote
from persistence.errors import Damaged, NotFound

_FREE_IDS = 3  # A free id may be that of a deleted session, so the search stops only after this many.


class Deleted(Exception):
    """The transcript was imported before, and its session has been deleted here."""


async def candidates(gateway: Remote, reading: Reading, again: bool) -> AsyncIterator[tuple[Json, bool]]:
    """Yields (`session.peek` result, is new) for each session that may hold this transcript, then for a new one."""
    header = reading.header
    free: list[str] = []
    async for peek in sessions_of(gateway, header, free):
        yield peek, False
    for former in header.formerly:
        async for peek in sessions_of(gateway, former, []):
            yield peek, False
    source = _identity(header) | {"version": header.version, "path": reading.path}
    once = None if again else digest_of(_identity(header))
    optional = {"cwd": header.cwd, "parentSessionId": header.parent_id, "once": once}
    try:
        made = await gateway.call(
            "session.import",
            sessionId=free[0],
            source=source,
            messages=[],
            createdAt=header.created_at,
            **{name: value for name, value in optional.items() if value},
        )
    except NotFound:
        raise Deleted from None
    yield made | {"turn": 0, "projections": {}}, True


async def sessions_of(gateway: Remote, header: Header, free: list[str]) -> AsyncIterator[Json]:
    """The sessions that were imported under this header. The ids that a new one could have are added to `free`."""
    identity = _identity(header)
    stem = f"{header.session_id[:180]}-{digest_of(identity)[:6]}"
    for number in count(1):
        session_id = header.session_id if number == 1 else f"{stem}-{number}"
        try:
            peek = await gateway.call("session.peek", sessionId=session_id)
        except NotFound:
            free.append(session_id)
            if len(free) == _FREE_IDS:
                return
            continue
        source = peek["projections"].get("importSource")
        is_ours = identity.items() <= source.items() if source else None
        if peek["session"]["damaged"] and is_ours is not False:
            raise Damaged(f"the log of {session_id!r} cannot be read to its end")
        if is_ours:
            yield peek
        elif not source and peek["session"]["createdAt"] == header.created_at:
            if peek["seq"] == -1:  # An earlier import made this session, and was killed before it wrote to it.
                free.append(session_id)
                return
            if await _has_lost_its_source(gateway, session_id):
                yield peek


async def _has_lost_its_source(gateway: Remote, session_id: str) -> bool:
    """A repair can lose that record. A session that was made from a `json` export never had one."""
    with closing(Stored()) as stored:
        await stored.load(gateway, session_id)
        return bool(stored.gaps or stored.imported)


def _identity(header: Header) -> Json:
    # The path is left out, because a file that was moved is still the same transcript.
    identity: Json = {"tool": header.tool, "sessionId": header.session_id}
    return identity | {"createdAt": header.created_at} if header.dated else identity
