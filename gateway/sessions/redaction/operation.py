"""`session.redact` and `gateway.redact`: what each covers."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from functools import partial

from gateway.sessions.actors import Actors
from gateway.sessions.redaction.family import with_forks
from gateway.sessions.redaction.marks import EVERYTHING, marks_of
from gateway.sessions.redaction.report import Redacted
from gateway.sessions.redaction.run import Run
from gateway.sessions.redaction.target import Target
from gateway.sessions.writer import Writer
from persistence.lanes import Lane
from persistence.names import name_of, scope_of_name
from persistence.store import LogStore
from projections.index import SessionIndex

_ROUNDS = 3  # A fork that is made meanwhile may copy the text, so the sessions are listed again.


class Redactions:
    """The text must not be stored, so a crash leaves only a mark, which stays until the redaction is run again."""

    def __init__(self, store: LogStore, index: SessionIndex, actors: Actors, running: Lane) -> None:
        self._store, self._index, self._actors, self._running = store, index, actors, running

    async def of_session(self, scope: str, session_id: str, text: str) -> Redacted:
        # Going through the actor first lets the writes that were sent ahead of this call be stored.
        await self._actors.post(session_id, _check_exists, scope)
        name = name_of(session_id, scope)
        return await self._redact(name, partial(with_forks, self._store, self._index, name), text)

    async def of_all(self, scope: str, text: str) -> Redacted:
        return await self._redact(scope + EVERYTHING, partial(self._names, scope), text)

    async def _redact(self, mark: str, covered: Callable[[], Awaitable[Collection[str]]], text: str) -> Redacted:
        scope, of_all = scope_of_name(mark), mark.endswith(EVERYTHING)
        async with self._running.slot(scope):
            run = Run(self._store, self._index, self._actors, scope, await asyncio.to_thread(Target, text))
            earlier, done = await marks_of(self._store, scope), set[str]()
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


async def _check_exists(writer: Writer) -> None:
    if not await writer.store.trash.deletion_times(writer.name):
        writer.readable()
