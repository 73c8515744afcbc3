"""Finding the server, and noticing when it or a connection to it goes silent.

A time limit on statements cannot tell a long one from one that will never be answered. So a connection outside the
pool asks the server, once a second, which of its processes are at work. Only a statement that is not among them fails.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime

from persistence.errors import StorageError
from persistence.postgres.connection import SQL, Connection
from persistence.postgres.pool import Pool, Server
from persistence.postgres.url import Address

# Silence is counted in ticks and not read from a clock, so that a pause of this process is not blamed on the server.
_TICK_SECONDS = 1.0
_RECONNECT_AFTER = 4
_GIVE_UP_AFTER = 8
_CLOSE_IDLE_AFTER = 60
_SLOWEST_UPLOAD = 512 * 1024  # in bytes a second

_SILENT = f"PostgreSQL has not answered for {_GIVE_UP_AFTER} seconds"
_UNCONFIRMED = f"PostgreSQL's synchronous standby has not confirmed a commit for {_GIVE_UP_AFTER} seconds"

logger = logging.getLogger(__name__)


class Watch:
    def __init__(self, pool: Pool, on_connect: Callable[[Connection, bool], Awaitable[None]]) -> None:
        """`on_connect` is given each of the watch's connections, and whether it is to another server than the last."""
        self._pool, self._on_connect = pool, on_connect
        self._addresses: list[Address] = []
        self._needs_primary = True
        self._connection: Connection | None = None
        self._primary: datetime | None = None
        self._quiet_seconds = 0
        self._cause = _SILENT  # of the silence, as far as it is known
        self._unconfirmed: dict[tuple[int, datetime], int] = {}  # seconds that each commit has waited for the standby

    @asynccontextmanager
    async def running(self, addresses: list[Address], *, needs_primary: bool) -> AsyncIterator[None]:
        self._addresses, self._needs_primary = addresses, needs_primary
        tasks = []
        try:
            await self._connect()
            tasks = [asyncio.create_task(self._keep_asking()), asyncio.create_task(self._keep_time())]
            yield
        finally:
            for task in tasks:
                task.cancel()
            self._disconnect()
            self._pool.shut("the database has been closed")
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_asking(self) -> None:
        while True:
            with suppress(StorageError):
                while self._connection:
                    await asyncio.sleep(_TICK_SECONDS)
                    await self._ask(self._connection)
            self._disconnect()
            try:
                await self._connect()
            except Exception as error:  # If this task ended, the replica would never reach the database again.
                if isinstance(error, StorageError):
                    self._cause = str(error)
                else:
                    logger.exception("Connecting to PostgreSQL failed")
                self._disconnect()
                self._pool.fail_waiting(self._cause)
                await asyncio.sleep(_TICK_SECONDS / 4)

    async def _ask(self, connection: Connection) -> None:
        working = await connection.fetch(SQL.at_work)
        self._quiet_seconds, self._cause = 0, _SILENT
        pids = {row["pid"] for row in working}
        for pooled in self._pool.connections:
            if pooled.pid in pids:
                pooled.quiet_seconds = 0
        # Such a commit waits even after its connection is closed, so each new write would take up another process.
        commits = [(row["pid"], row["query_start"]) for row in working if row["wait_event"] == "SyncRep"]
        self._unconfirmed = {commit: self._unconfirmed.get(commit, 0) + 1 for commit in commits}
        if max(self._unconfirmed.values(), default=0) > _GIVE_UP_AFTER:
            self._pool.shut(_UNCONFIRMED)
        else:
            self._pool.resume()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._quiet_seconds += 1
            if self._quiet_seconds >= _GIVE_UP_AFTER:
                self._pool.shut(self._cause)
            if self._connection and self._connection.arguments is not None:
                self._connection.quiet_seconds += 1
                if self._connection.quiet_seconds >= _RECONNECT_AFTER:
                    self._connection.close(_SILENT)
                    for pooled in self._pool.connections:  # A silent upload is now more likely dead than slow.
                        pooled.arguments = pooled.arguments and ()
            for pooled in list(self._pool.connections):
                pooled.quiet_seconds += 1
                if _is_overdue(pooled):
                    pooled.close(_SILENT)
                    self._pool.close_idle()  # Whatever cut this one off has probably cut them off too.
            self._pool.close_idle(_CLOSE_IDLE_AFTER)

    async def _connect(self) -> None:
        address, self._connection = await self._first_that_answers()
        self._addresses.sort(key=lambda other: other is not address)
        if changed := self._connection.primary != self._primary:
            self._pool.close_all("PostgreSQL was restarted or replaced")
        await self._on_connect(self._connection, changed)
        self._primary = self._connection.primary
        self._pool.server = Server(address, self._primary, self._connection.pid)
        await self._ask(self._connection)

    async def _first_that_answers(self) -> tuple[Address, Connection]:
        causes = []
        for address in self._addresses:
            try:
                async with asyncio.timeout(address.timeout):
                    connection = await Connection.open(address)
            except TimeoutError:
                causes.append(f"PostgreSQL did not accept a connection in {address.timeout} seconds")
            except StorageError as error:
                causes.append(str(error))
            else:
                if connection.primary or not self._needs_primary:
                    return address, connection
                connection.close()
                causes.append("the PostgreSQL server is a standby")
        raise StorageError("; ".join(causes))

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._pool.close_idle()
        self._connection = self._pool.server = None


def _is_overdue(connection: Connection) -> bool:
    """The server looks idle for as long as a statement is still arriving, so a large one is given more time."""
    late = connection.quiet_seconds - _GIVE_UP_AFTER
    return connection.arguments is not None and late >= 0 and late >= _size_of(connection.arguments) // _SLOWEST_UPLOAD


def _size_of(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size_of, value))
    return len(value) if isinstance(value, bytes | str) else 8
