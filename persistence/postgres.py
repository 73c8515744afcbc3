"""Connections to PostgreSQL, its schema migrations, and its errors translated in one place."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import asyncpg

from persistence.errors import StorageError, Unsupported

Connection = Any

_POOL_SIZE = 16
_CONNECT_SECONDS = 5
_WAIT_SECONDS = 30
_MIGRATION_LOCK = 0x5E551096A7E
_SETTINGS = {
    "application_name": "sessiongate",
    "search_path": "sessiongate",
    "synchronous_commit": "on",
    # Writes are single statements, so only a read or a migration can be frozen inside a transaction.
    "idle_in_transaction_session_timeout": "20s",
    "jit": "off",
}
_FAILURES = (OSError, TimeoutError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


class Database:
    def __init__(self, url: str) -> None:
        self._url = url
        self._pool: Any = None

    async def open(self, migrations: Path) -> None:
        async with _translated():
            self._pool = await asyncpg.create_pool(
                self._url,
                min_size=1,
                max_size=_POOL_SIZE,
                timeout=_CONNECT_SECONDS,
                server_settings=_SETTINGS,
                reset=_nothing_to_reset,
            )
        async with self.connection() as db, db.transaction():
            await _migrate(db, migrations)

    async def close(self) -> None:
        if self._pool:
            try:
                await asyncio.wait_for(self._pool.close(), 2)
            except _FAILURES:
                self._pool.terminate()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        async with _translated(), self._pool.acquire(timeout=_WAIT_SECONDS) as db:
            yield db

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Connection]:
        async with self.connection() as db, db.transaction(isolation="repeatable_read", readonly=True):
            yield db

    async def fetch(self, query: str, *values: object) -> list[Any]:
        """One statement, and so one transaction: no lock is ever held while the server waits for us."""
        async with self.connection() as db:
            rows: list[Any] = await db.fetch(query, *values)
            return rows

    async def value(self, query: str, *values: object) -> Any:
        rows = await self.fetch(query, *values)
        return rows[0][0] if rows else None

    async def listen(self, channel: str, hear: Callable[[str], None]) -> None:
        """Pass on each notification's payload until the connection is lost."""
        async with _translated():
            db = await asyncpg.connect(self._url, timeout=_CONNECT_SECONDS, server_settings=_SETTINGS)
            try:
                await db.add_listener(channel, lambda *notice: hear(notice[-1]))
                while True:
                    await asyncio.sleep(1)
                    await db.execute("SELECT 1", timeout=_CONNECT_SECONDS)
            finally:
                db.terminate()


@asynccontextmanager
async def _translated() -> AsyncIterator[None]:
    try:
        yield
    except _FAILURES as error:
        # Only the first line: the details that follow it may quote stored text.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise StorageError(f"PostgreSQL failed: {cause}") from None


async def _nothing_to_reset(db: Connection) -> None:
    """We leave no state on a connection, so the pool's own reset would only cost a round trip."""


async def _migrate(db: Connection, folder: Path) -> None:
    """Apply each numbered file that is new, all in one transaction. Replicas that start together take turns."""
    await db.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
    if not await db.fetchval("SELECT count(*) FROM pg_namespace WHERE nspname = 'sessiongate'"):
        await db.execute("CREATE SCHEMA sessiongate")
    await db.execute("CREATE TABLE IF NOT EXISTS sessiongate.migrations (version integer PRIMARY KEY)")
    applied = await db.fetchval("SELECT coalesce(max(version), 0) FROM sessiongate.migrations")
    files = sorted(folder.glob("*.sql"))
    if applied > len(files):
        raise Unsupported(f"the database has schema version {applied}, which needs a newer release")
    for version, file in enumerate(files[applied:], applied + 1):
        await db.execute(file.read_text("utf-8"))
        await db.execute("INSERT INTO sessiongate.migrations VALUES ($1)", version)
