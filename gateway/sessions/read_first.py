"""Writes that depend on something stored. A commit does no I/O, so that is read first, and again if it has changed."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gateway.sessions.commit import Commit
from gateway.sessions.state import SessionState
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Gone, Overloaded, SessionError

_ATTEMPTS = 100


class MustRead(SessionError):
    """A write raises this if what it depends on has not been read, or has changed since."""


async def commit_after_reading(read: Callable[[SessionState], Awaitable[Write]], writer: Writer) -> Any:
    def decide(state: SessionState, write: Write, commit: Commit) -> Any:
        if writer.state is not state:
            raise MustRead
        return write.decide(commit)

    for _ in range(_ATTEMPTS):
        state = writer.writable()
        try:
            write = await read(state)
        except Gone:  # Another replica may only have redacted or repaired the log.
            await writer.refresh()
            continue
        with suppress(MustRead):
            return await writer.commit(replace(write, decide=partial(decide, state, write)))
    raise Overloaded(f"other replicas keep writing to session {writer.session_id!r} first; try again shortly")
