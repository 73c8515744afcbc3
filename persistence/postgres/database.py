"""Connections to PostgreSQL, its schema migrations, and its errors translated in one place."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import asyncpg

from persistence.errors import StorageError, Unsupported
from persistence.names import hash_of
from persistence.queries import queries_beside

# Runs a query with its named parameters, and returns its rows.
Fetch = Callable[..., Awaitable[list[Any]]]

SQL = queries_beside(__file__)

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
_CONNECT_SECONDS = 5
_POOL_SIZE = 16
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
_PARAMETER = re.compile(r"(?<!:):(\w+)")
_FAILURES = (OSError, TimeoutError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


class Database:
    def __init__(self, url: str, runner_id: str) -> None:
        """`runner_id` names this process among the replicas."""
        self.runner_id, self.runner_hash = runner_id, hash_of(runner_id)
        self._url = url
        self._pool: Any = None

    @asynccontextmanager
    async def opened(self, *, upgrade: bool = True) -> AsyncIterator[None]:
        """Connect, and bring the schema up to date. Without `upgrade` there must be one, and it is left as it is."""
        options = {"timeout": _CONNECT_SECONDS, "server_settings": _SETTINGS, "reset": _nothing_to_reset}
        try:
            self._pool = await asyncpg.create_pool(self._url, min_size=1, max_size=_POOL_SIZE, **options)
        except (ValueError, IndexError, OverflowError):  # The error's own message may quote a piece of the password.
            raise StorageError("the database URL is malformed: check its host, port and options") from None
        except _FAILURES as error:
            raise StorageError(f"cannot use the database: {_cause(error)}") from None
        try:
            async with self._connection() as connection, connection.transaction():
                await _migrate(connection, upgrade=upgrade)
            yield
        finally:
            try:
                await asyncio.wait_for(self._pool.close(), 2)
            except _FAILURES:
                self._pool.terminate()

    async def is_writable(self) -> bool:
        with suppress(StorageError, TimeoutError):
            return not await asyncio.wait_for(self.value("SELECT pg_is_in_recovery()"), 2)
        return False

    async def fetch(self, query: str, /, **values: object) -> list[Any]:
        """Run one statement as a transaction of its own, so that no lock is held while the server waits for us."""
        async with self._connection() as connection:
            return await _fetch(connection, query, **values)

    async def value(self, query: str, /, **values: object) -> Any:
        rows = await self.fetch(query, **values)
        return rows[0][0] if rows else None

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Fetch]:
        """For reads that must all see the database at one moment."""
        async with self._connection() as connection, connection.transaction(isolation="repeatable_read", readonly=True):
            yield partial(_fetch, connection)

    async def listen(self, channel: str, on_payload: Callable[[str], None]) -> None:
        """Pass on each notification until the connection is lost."""
        async with _translated():
            connection = await asyncpg.connect(self._url, timeout=_CONNECT_SECONDS, server_settings=_SETTINGS)
            try:
                await connection.add_listener(channel, lambda *notice: on_payload(notice[-1]))
                while True:
                    await asyncio.sleep(1)
                    await connection.execute("SELECT 1", timeout=_CONNECT_SECONDS)
            finally:
                connection.terminate()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        async with _translated(), self._pool.acquire(timeout=_WAIT_SECONDS) as connection:
            yield connection


@cache
def numbered(query: str) -> tuple[str, list[str]]:
    """asyncpg has no named parameters. This puts `$1` and so on in place of each `:name`, and lists the names."""
    names = list(dict.fromkeys(_PARAMETER.findall(query)))
    return _PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", query), names


async def _fetch(connection: Any, query: str, /, **values: object) -> list[Any]:
    sql, names = numbered(query)
    rows: list[Any] = await connection.fetch(sql, *[values[name] for name in names])
    return rows


@asynccontextmanager
async def _translated() -> AsyncIterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise StorageError(f"PostgreSQL failed: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    """The server's detail and hint are left out, because they may quote stored text."""
    return str(error.args[0] if isinstance(error, asyncpg.PostgresError) else error) or type(error).__name__


async def _nothing_to_reset(connection: Any) -> None:
    """We leave no state on a connection, so the pool's own reset would only cost a round trip."""


async def _migrate(connection: Any, *, upgrade: bool) -> None:
    """Apply each numbered file that is new, all in one transaction. Replicas that start together take turns."""
    await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
    if not await connection.fetchval("SELECT count(*) FROM pg_namespace WHERE nspname = 'sessiongate'"):
        if not upgrade:
            raise StorageError("the source database has no sessiongate schema")
        await connection.execute("CREATE SCHEMA sessiongate")
    if upgrade:  # A source of a migration may be read-only.
        await connection.execute("CREATE TABLE IF NOT EXISTS sessiongate.migrations (version integer PRIMARY KEY)")
    applied = await connection.fetchval("SELECT coalesce(max(version), 0) FROM sessiongate.migrations")
    if applied > len(MIGRATIONS):
        raise Unsupported(f"the database has schema version {applied}, which needs a newer release")
    for version, file in enumerate(MIGRATIONS[applied:] if upgrade else [], applied + 1):
        await connection.execute(file.read_text("utf-8"))
        await connection.execute("INSERT INTO sessiongate.migrations VALUES ($1)", version)
