"""The one place that chooses between a data folder and PostgreSQL. Sessions and methods never ask which it is."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from gateway import data_folder
from gateway.extras import require_extra
from gateway.sessions.turn_policy import GATEWAY_RUNNER
from gateway.settings import Settings
from persistence.files.folder import Folder
from persistence.files.store import FileStore
from persistence.store import LogStore
from projections.index import SessionIndex
from projections.registry import Registry
from projections.sqlite.index import SqliteIndex
from projections.waiting import FindWaiting, WaitingInMemory
from projections.workers import Workers


@dataclass(frozen=True)
class Storage:
    store: LogStore
    index: SessionIndex
    running: Callable[[], AbstractAsyncContextManager[None]]  # The store and the index work only inside this.
    is_ready: Callable[[], Awaitable[bool]]
    has_died: Callable[[str], bool]  # whether a turn's runner is a gateway that is known to have stopped
    folder: Path | None  # the data folder, if this gateway owns one
    find_waiting: FindWaiting
    workers: Workers


def choose_storage(settings: Settings, registry: Registry, runner_id: str, store: FileStore | None = None) -> Storage:
    if settings.database is None:
        return _files(store or FileStore(Folder(settings.data)), registry, runner_id, catch_up=settings.catch_up)
    require_extra("postgres", "--database")
    return _postgres(settings.database, registry, runner_id)


def _files(store: FileStore, registry: Registry, runner_id: str, *, catch_up: bool) -> Storage:
    index = SqliteIndex(store, registry, catch_up=catch_up)

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        with data_folder.own(store.folder.data), closing(store):
            async with index.running():
                yield

    async def is_ready() -> bool:
        return True

    def has_died(other: str) -> bool:
        # One process owns a data folder, so any other gateway that ran a turn in it has stopped.
        return other.startswith(GATEWAY_RUNNER) and other != runner_id

    waiting = WaitingInMemory(index.watchers)
    return Storage(store, index, running, is_ready, has_died, store.folder.data, waiting.oldest, Workers())


def _postgres(url: str, registry: Registry, runner_id: str) -> Storage:
    from persistence.postgres.database import Database
    from persistence.postgres.store import PostgresStore
    from projections.postgres.index import PostgresIndex

    store = PostgresStore(db := Database(url, runner_id))
    index = PostgresIndex(store, registry)
    replicas = index.replicas

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        async with db.opened(), replicas.joined(), index.outdated.being_renewed(), index.indexer.running():
            yield

    def has_died(other: str) -> bool:
        return other in replicas.dead

    return Storage(store, index, running, db.is_writable, has_died, None, replicas.waiting, replicas.workers)
