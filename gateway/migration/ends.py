"""Opening a data folder or a database as the source or the target of a migration."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from gateway.data_folder import CannotServe, own
from persistence.errors import StorageError
from persistence.files.folder import Folder
from persistence.files.store import FileStore
from persistence.names import scope_of_owner
from persistence.schema.header import Header
from persistence.schema.messages import new_id
from persistence.store import LogStore, NewBatch
from projections.folds import BUILT_IN


class End(NamedTuple):
    store: LogStore
    prepare_all: Callable[[Header, AsyncIterator[NewBatch]], AsyncIterator[NewBatch]]  # as SessionIndex does
    check: Callable[[], Awaitable[object]]  # raises if the whole store is out of reach
    lacks: Collection[str] = ()  # A database that is only read may be from before some tables were added.


def open_end(where: str | Path, scope: str | None, *, source: bool) -> AbstractAsyncContextManager[End]:
    """With a scope, the end is good for that owner alone."""
    return _folder(where, scope, source=source) if isinstance(where, Path) else _database(where, source=source)


async def are_one_store(source: End, target: End) -> bool:
    """Two URLs can lead to one database, so this stores a few bytes in the target and looks for them in the source."""

    async def probe() -> AsyncIterator[bytes]:
        yield nobody.encode()

    nobody = scope_of_owner(new_id())
    digest = await target.store.blobs.upload(nobody, probe())
    try:
        # If a source still has no table of attachments, it is not the target, which has just been given one.
        with suppress(StorageError) if "blobs" in source.lacks else nullcontext():
            return await source.store.blobs.size(nobody, digest) is not None
        return False
    finally:
        await target.store.blobs.discard(nobody, [digest])


@asynccontextmanager
async def _folder(data: Path, scope: str | None, *, source: bool) -> AsyncIterator[End]:
    """A source is only read, so a gateway may be serving it. A target's cache catches up when it is next served."""

    async def check() -> None:
        store.folder.sessions.stat()

    store = FileStore(Folder(data))
    if source and not store.folder.sessions.is_dir():
        raise CannotServe(f"{data} is not a data folder: it has no sessions folder")
    with nullcontext() if source else own(data), closing(store):
        await store.open({}, read_only=source, scope=scope or "")
        yield End(store, lambda header, batches: batches, check)


@asynccontextmanager
async def _database(url: str, *, source: bool) -> AsyncIterator[End]:
    """A source keeps its schema as it is, which works because every version so far stores logs in the same way."""
    # These modules need asyncpg, which only the `postgres` extra installs.
    from persistence.postgres.database import Database
    from persistence.postgres.store import PostgresStore
    from projections.postgres.index import PostgresIndex

    store = PostgresStore(db := Database(url, f"migrate-{new_id()}"))
    async with db.opened(upgrade=not source):
        tables = {row[0] for row in await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'sessiongate'")}
        lacks = {"blobs", "redactions"} - tables
        yield End(store, PostgresIndex(store, BUILT_IN).prepare_all, lambda: db.value("SELECT 1"), lacks)
