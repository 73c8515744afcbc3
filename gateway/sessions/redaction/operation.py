"""`session.redact` and `gateway.redact`: what each covers, and keeping track of those that did not finish."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial

from gateway.sessions.actors import Actors
from gateway.sessions.redaction.family import with_forks
from gateway.sessions.redaction.report import Redacted
from gateway.sessions.redaction.run import Run
from gateway.sessions.redaction.target import Target
from gateway.sessions.writer import Writer
from persistence.errors import SessionError
from persistence.lanes import Lane
from persistence.names import Loggable, id_of, name_of, scope_of_name
from persistence.store import LogStore
from projections.index import SessionIndex

_EVERYTHING = "+all"  # After a scope, this is the mark of a redaction of all its sessions. No session has such a name.
_ROUNDS = 3  # A fork that is made meanwhile may copy the text, so the sessions are listed again.

logger = logging.getLogger(__name__)


class Redactions:
    """The text must not be stored, so a crash leaves only a mark, which stays until the redaction is run again."""

    def __init__(self, store: LogStore, index: SessionIndex, actors: Actors) -> None:
        self._store, self._index, self._actors = store, index, actors
        self._running = Lane(4, per_owner=1)

    async def of_session(self, scope: str, session_id: str, text: str) -> Redacted:
        # Going through the actor first lets the writes that were sent ahead of this call be stored.
        await self._actors.post(session_id, _check_exists, scope)
        name = name_of(session_id, scope)
        return await self._redact(name, partial(with_forks, self._store, self._index, name), text)

    async def of_all(self, scope: str, text: str) -> Redacted:
        return await self._redact(scope + _EVERYTHING, partial(self._names, scope), text)

    async def unfinished(self, scope: str) -> list[str | None]:
        """The session id of each redaction that began and has not ended, or None for one of all sessions."""
        return [None if mark.endswith(_EVERYTHING) else id_of(mark) or mark for mark in await self._marks(scope)]

    async def report_unfinished(self) -> None:
        """Warn of each, and remove the attachments that it had replaced. The index clears itself when it starts."""
        with suppress(SessionError):  # The marks stay, so `gateway.status` and the next start still report them.
            marks = sorted(await self._store.redactions.all())
            for mark in marks:
                what = "all sessions of an owner" if mark.endswith(_EVERYTHING) else f"the session {mark}"
                logger.warning(
                    "A redaction of %s has not finished, so the text may remain: run it again", Loggable(what)
                )
            if marks:
                await self._store.blobs.sweep()

    async def _redact(self, mark: str, covered: Callable[[], Awaitable[Collection[str]]], text: str) -> Redacted:
        scope, of_all = scope_of_name(mark), mark.endswith(_EVERYTHING)
        async with self._running.slot(scope):
            run = Run(self._store, self._index, self._actors, scope, await asyncio.to_thread(Target, text))
            earlier, done = await self._marks(scope), set[str]()
            await self._store.redactions.add(mark)
            async with self._index.purging(run.stale):
                for _ in range(_ROUNDS):
                    if not (names := [name for name in await covered() if name not in done]):
                        break
                    await run.redact(names, release_all=bool(earlier))
                    done.update(names)
                if of_all:
                    await run.remove_unused_uploads()
            report = await run.finish()
            await self._store.redactions.remove({mark, *(one for one in earlier if of_all or one in done)})
        return report

    async def _names(self, scope: str) -> list[str]:
        kept = [*await self._store.logs(scope), *(original.log for original in await self._store.originals(scope))]
        return list(dict.fromkeys(log.name for log in kept))

    async def _marks(self, scope: str) -> list[str]:
        return sorted(mark for mark in await self._store.redactions.all() if scope_of_name(mark) == scope)


async def _check_exists(writer: Writer) -> None:
    if not await writer.store.trash.deletion_times(writer.name):
        writer.readable()
