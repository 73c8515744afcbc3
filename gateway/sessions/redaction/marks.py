"""Keeping track of the redactions that did not finish."""

import logging
from contextlib import suppress

from persistence.errors import SessionError
from persistence.names import Loggable, id_of, scope_of_name
from persistence.store import LogStore

EVERYTHING = "+all"  # After a scope, this is the mark of a redaction of all its sessions. No session has such a name.

logger = logging.getLogger(__name__)


async def marks_of(store: LogStore, scope: str) -> list[str]:
    return sorted(mark for mark in await store.redactions.all() if scope_of_name(mark) == scope)


async def unfinished_redactions(store: LogStore, scope: str) -> list[str | None]:
    """The session id of each redaction that began and has not ended, or None for one of all sessions."""
    return [None if mark.endswith(EVERYTHING) else id_of(mark) or mark for mark in await marks_of(store, scope)]


async def report_unfinished_redactions(store: LogStore) -> None:
    """Warn of each, and remove the attachments that it had replaced. The index clears itself when it starts."""
    with suppress(SessionError):  # The marks stay, so `gateway.status` and the next start still report them.
        marks = sorted(await store.redactions.all())
        for mark in marks:
            what = "all sessions of an owner" if mark.endswith(EVERYTHING) else f"the session {mark}"
            logger.warning("A redaction of %s has not finished, so the text may remain: run it again", Loggable(what))
        if marks:
            await store.blobs.sweep()
