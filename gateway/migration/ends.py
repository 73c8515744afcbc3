"""Opening a data folder or a database as the source or the target of a migration."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext
from pathlib import Path
from typing import NamedTuple

from gateway.data_folder import CannotServe, own
from persistence.files.folder import Folder
from persistence.files.store import FileStore
from persistence.postgres.database import Database
from persistence.postgres.store import PostgresStore
from persistence.schema.header import Header
from persistence.schema.messages import new_id
from persistence.store import LogStore, NewBatch
from projections.folds import BUILT_IN
from projections.postgres.index import PostgresIndex


class End(NamedTuple):
    store: LogStore
    prepare_all: Callable[[Header, AsyncIterator[NewBatch]], AsyncIterator[NewBatch]]  # as SessionIndex does
    check: Callable[[], Awaitable[object]]  # raises if the whole store is out of reach
    lacks: Collection[str] = ()  # A database that is only read may be from before some tables were added.


def open_end(where: str | Path, *, source: bool) -> AbstractAsyncContextManager[End]:
    return _folder(where, source=source) if isinstance(where, Path) else _database(where, source=source)


@asynccontextmanager
async def _folder(data: Path, *, source: bool) -> AsyncIterator[End]:
    """A source is only read, so a gateway may be serving it. A target's cache catches up when it is next served."""

    async def check() -> None:
        store.folder.sessions.stat()

    store = FileStore(Folder(data))
    if source and not store.folder.sessions.is_dir():
        raise CannotServe(f"{data} is not a data folder: it has no sessions folder")
    with nullcontext() if source else own(data), closing(store):
        await store.open({}, read_only=source)
        yield End(store, lambda header, batches: batches, check)


@asynccontextmanager
async def _database(url: str, *, source: bool) -> AsyncIterator[End]:
    """A source keeps its schema as it is, which works because every version so far stores logs in the same way."""
    store = PostgresStore(db := Database(url, f"migrate-{new_id()}"))
    async with db.opened(upgrade=not source):
        tables = {row[0] for row in await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'sessiongate'")}
        lacks = {"blobs", "redactions"} - tables
        yield End(store, PostgresIndex(store, BUILT_IN).prepare_all, lambda: db.value("SELECT 1"), lacks)
