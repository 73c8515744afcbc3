"""Erasing all that one owner has. There is no record of progress: the store itself shows what is left to do."""

import asyncio

from gateway.sessions.actors import Actors
from gateway.sessions.writer import Writer
from persistence.errors import Conflict, Overloaded
from persistence.names import id_of, scope_of_name
from persistence.owners import Holdings
from persistence.store import LogStore
from projections.index import SessionIndex

_PASSES = 5


class Erasures:
    """An erasure goes on when its caller leaves, and the same call then waits for that one."""

    def __init__(self, store: LogStore, index: SessionIndex, actors: Actors) -> None:
        self._store, self._index, self._actors = store, index, actors
        self._running: dict[str, asyncio.Task[Holdings | None]] = {}
        self._closed = False

    async def erase(self, scope: str) -> Holdings | None:
        """Returns what the owner had when the erasure began."""
        assert scope
        if not self._closed:
            if scope not in self._running:
                self._running[scope] = asyncio.create_task(self._erase(scope))
                # This also reads the error, which asyncio would log if every caller had left.
                self._running[scope].add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.wait([task := self._running[scope]])
            if not task.cancelled():
                return task.result()
        raise Overloaded("the gateway is shutting down; make the same call again to finish the erasure")

    async def close(self) -> None:
        self._closed = True
        if tasks := list(self._running.values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _erase(self, scope: str) -> Holdings | None:
        try:
            had = await self._store.owners.holdings(scope)
            for _ in range(_PASSES):  # A fork that is made during one pass has text that the next must find.
                await self._remove_everything(scope)
                if not await self._store.owners.holdings(scope):
                    return had
            raise Conflict("the owner keeps storing more; stop their tokens from working, and erase again")
        finally:
            del self._running[scope]

    async def _remove_everything(self, scope: str) -> None:
        owners, redactions = self._store.owners, self._store.redactions
        if marks := [name for name in await redactions.all() if scope_of_name(name) == scope]:
            await redactions.remove(marks)
        async with self._index.purging(await owners.names(scope)):
            for name in await owners.remove_logs(scope):
                await self._actors.post_by_name(name, id_of(name) or name, _purge)
            self._index.watchers.notify_erased(scope)
            await owners.remove_attachments_and_records(scope)


async def _purge(writer: Writer) -> None:
    await writer.store.trash.purge(writer.name, keep_present=False)
