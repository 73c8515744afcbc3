"""The database as the store and the index use it: running named queries, and bringing the schema up to date."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from persistence.errors import StorageError, Unsupported
from persistence.names import hash_of
from persistence.postgres.commits import GroupCommits
from persistence.postgres.connection import SQL as SQL
from persistence.postgres.connection import Connection, RolledBack
from persistence.postgres.pool import Pool
from persistence.postgres.url import addresses_of
from persistence.postgres.watch import Watch

# Runs a query with its named parameters, and returns its rows.
Fetch = Callable[..., Awaitable[list[Any]]]

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
_MIGRATION_LOCK = 0x5E551096A7E
_MIGRATION_TRIES = 5
_PARAMETER = re.compile(r"(?<!:):(\w+)")


class Database:
    def __init__(self, url: str, runner_id: str) -> None:
        """`runner_id` names this process among the replicas."""
        self.runner_id, self.runner_hash = runner_id, hash_of(runner_id)
        # These two are set before the database is opened. A channel's listener is given each notification's payload.
        self.listeners: dict[str, Callable[[str], None]] = {}
        # This is called before a new server is used, and says whether that lacks anything that we had seen.
        self.check_new_server: Callable[[Fetch], Awaitable[bool]] | None = None
        self.commits = GroupCommits(self.fetch, self.runner_hash)
        self._url = url
        self._pool = Pool()

    @asynccontextmanager
    async def opened(self, *, upgrade: bool = True) -> AsyncIterator[None]:
        """Connect, and bring the schema up to date. Without `upgrade` there must be one, and it is left as it is."""
        async with Watch(self._pool, self._on_connect).running(addresses_of(self._url), needs_primary=upgrade):
            await self._migrate(upgrade=upgrade)
            yield

    async def is_writable(self) -> bool:
        with suppress(StorageError, TimeoutError):
            return not await asyncio.wait_for(self.value("SELECT pg_is_in_recovery()"), 2)
        return False

    async def fetch(self, query: str, /, **values: Any) -> list[Any]:
        """Run one statement as a transaction of its own, so that no lock is held while the server waits for us.

        If one of the values is a `scope`, the statement counts towards that owner's share of the connections.
        """
        async with self._pool.connection(values.get("scope")) as connection:
            return await _fetch(connection, query, **values)

    async def value(self, query: str, /, **values: Any) -> Any:
        rows = await self.fetch(query, **values)
        return rows[0][0] if rows else None

    @asynccontextmanager
    async def snapshot(self, scope: str | None = None) -> AsyncIterator[Fetch]:
        """For reads that must all see the database at one moment."""
        async with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", scope) as connection:
            yield partial(_fetch, connection)

    @asynccontextmanager
    async def _transaction(self, begin: str, scope: str | None) -> AsyncIterator[Connection]:
        """If the task is cancelled, the pool closes the connection, and so nothing waits for the server."""
        async with self._pool.connection(scope) as connection:
            await connection.execute(begin)
            try:
                yield connection
            except Exception:
                with suppress(StorageError):
                    await connection.execute("ROLLBACK")
                raise
            await connection.execute("COMMIT")

    async def _migrate(self, *, upgrade: bool) -> None:
        """A running replica's read can deadlock with the migrations' locks, and PostgreSQL may then fail either."""
        for tries_left in reversed(range(_MIGRATION_TRIES)):
            try:
                async with self._transaction("BEGIN", None) as connection:
                    return await _migrate(connection, upgrade=upgrade)
            except RolledBack:
                if not tries_left:
                    raise

    async def _on_connect(self, connection: Connection, is_new_server: bool) -> None:
        if is_new_server and self.check_new_server and await self.check_new_server(partial(_fetch, connection)):
            self._pool.rewinds += 1
        for channel, on_payload in self.listeners.items():
            await connection.listen(channel, on_payload)


@cache
def numbered(query: str) -> tuple[str, list[str]]:
    """asyncpg has no named parameters. This puts `$1` and so on in place of each `:name`, and lists the names."""
    names = list(dict.fromkeys(_PARAMETER.findall(query)))
    return _PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", query), names


async def _fetch(connection: Connection, query: str, /, **values: object) -> list[Any]:
    sql, names = numbered(query)
    return await connection.fetch(sql, *[values[name] for name in names])


async def _migrate(connection: Connection, *, upgrade: bool) -> None:
    """Apply each numbered file that is new, all in one transaction. Replicas that start together take turns."""
    await connection.fetch("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
    if not await connection.fetch("SELECT FROM pg_namespace WHERE nspname = 'sessiongate'"):
        if not upgrade:
            raise StorageError("the source database has no sessiongate schema")
        await connection.execute("CREATE SCHEMA sessiongate")
    if upgrade:  # A source of a migration may be read-only.
        await connection.execute("CREATE TABLE IF NOT EXISTS sessiongate.migrations (version integer PRIMARY KEY)")
    ((applied,),) = await connection.fetch("SELECT coalesce(max(version), 0) FROM sessiongate.migrations")
    if applied > len(MIGRATIONS):
        raise Unsupported(f"the database has schema version {applied}, which needs a newer release")
    for version, file in enumerate(MIGRATIONS[applied:] if upgrade else [], applied + 1):
        await connection.execute(file.read_text("utf-8"))
        await connection.fetch("INSERT INTO sessiongate.migrations VALUES ($1)", version)
