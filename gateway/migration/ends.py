"""Opening a data folder or a database as the source or the target of a migration."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext
from pathlib import Path
from typing import NamedTuple

import asyncpg

from gateway.data_folder import CannotServe, own
from persistence.files.folder import Folder
from persistence.files.store import FileStore
from persistence.postgres.database import CONNECT_SECONDS, Database
from persistence.postgres.store import PostgresStore
from persistence.schema.header import Header
from persistence.schema.messages import new_id
from persistence.store import LogStore, NewBatch
from projections.folds import BUILT_IN
from projections.postgres.index import PostgresIndex
from projections.registry import Registry


class End(NamedTuple):
    store: LogStore
    prepare_all: Callable[[Header, AsyncIterator[NewBatch]], AsyncIterator[NewBatch]]  # as SessionIndex does
    check: Callable[[], Awaitable[object]]  # raises if the whole store is out of reach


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
    if not await _has_schema(url) and source:
        raise CannotServe("the source database has no sessiongate schema")
    store = PostgresStore(db := Database(url, f"migrate-{new_id()}"))
    try:
        # A source keeps its schema as it is. Logs are read in the same way from every version so far.
        await db.open(upgrade=not source)
        yield End(store, PostgresIndex(store, Registry(BUILT_IN)).prepare_all, lambda: db.value("SELECT 1"))
    finally:
        await db.close()


async def _has_schema(url: str) -> bool:
    try:
        connection = await asyncpg.connect(url, timeout=CONNECT_SECONDS)
        try:
            return bool(await connection.fetchval("SELECT count(*) FROM sessiongate.migrations"))
        finally:
            await connection.close()
    except (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError):
        return False
    except (ValueError, IndexError, OverflowError):  # The error's own message may quote a piece of the password.
        raise CannotServe("the database URL is malformed: check its host, port and options") from None
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise CannotServe(f"cannot use the database: {str(error) or type(error).__name__}") from None
