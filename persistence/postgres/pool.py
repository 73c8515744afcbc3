"""A replica's connections, shared fairly between owners.

asyncpg's own pool waits for the server whenever it takes a connection back, and cannot fail those who wait for one.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime
from typing import NamedTuple

from persistence.errors import StorageError
from persistence.lanes import Lane
from persistence.postgres.connection import Connection
from persistence.postgres.url import Address

_SIZE = 16
_MOST_FOR_ONE_OWNER = 12  # Taking turns is not enough, because a statement can keep its connection for minutes.
_WAIT_SECONDS = 30
_LONGEST_CONNECT_SECONDS = 10


class Server(NamedTuple):
    address: Address
    primary: datetime | None  # as in Connection
    watch_pid: int


class Pool:
    """`Watch` tells it which server to use, and when to give up."""

    def __init__(self) -> None:
        self.server: Server | None = None  # None while one is being looked for
        self.connections: set[Connection] = set()
        self.rewinds = 0  # how many times a new server has lacked something that we had seen
        self._failure: str | None = None  # While there is one, every request fails at once.
        self._slots = Lane(_SIZE, per_owner=_MOST_FOR_ONE_OWNER)
        self._idle: list[Connection] = []  # most recently used last
        self._waiting: deque[asyncio.Future[Connection]] = deque()
        self._opening: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def connection(self, scope: str | None) -> AsyncIterator[Connection]:
        """`scope` is the owner whose share this counts towards, or None for the gateway's own short statements."""
        rewinds = self.rewinds
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_WAIT_SECONDS):
                    await held.enter_async_context(self._slots.slot("gateway" if scope is None else scope))
                    connection = await self._take()
            except TimeoutError:
                raise StorageError(f"no connection to PostgreSQL came free in {_WAIT_SECONDS} seconds") from None
            held.callback(self._give_back, connection)
            if rewinds != self.rewinds:  # The statement may rest on something that was lost.
                raise StorageError("PostgreSQL failed over to a server that lacks the latest writes")
            yield connection

    def resume(self) -> None:
        self._failure = None
        self._supply()

    def shut(self, cause: str) -> None:
        """Fail every statement and every request for a connection, until `resume`."""
        self._failure = cause
        self.fail_waiting(cause)
        self.close_all(cause)

    def fail_waiting(self, cause: str) -> None:
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_exception(StorageError(cause))

    def close_all(self, cause: str) -> None:
        for task in self._opening:
            task.cancel()
        for connection in self.connections:
            connection.close(cause)
        self.close_idle()

    def close_idle(self, unused_seconds: int = 0) -> None:
        for connection in [one for one in self._idle if one.quiet_seconds >= unused_seconds]:
            self._idle.remove(connection)
            self._discard(connection)

    async def _take(self) -> Connection:
        if self._failure:
            raise StorageError(self._failure)
        waiter: asyncio.Future[Connection] = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        self._supply()
        try:
            return await waiter
        except asyncio.CancelledError:
            if not (waiter.cancelled() or waiter.exception()):  # It was given a connection at the last moment.
                self._give_back(waiter.result())
            raise

    def _give_back(self, connection: Connection) -> None:
        if connection.reusable:
            self._idle.append(connection)
        else:
            self._discard(connection)
        self._supply()

    def _discard(self, connection: Connection) -> None:
        connection.close()
        self.connections.discard(connection)

    def _supply(self) -> None:
        """A waiter takes whichever connection is ready first, because the server may have no room for a new one."""
        while self._waiting and (self._idle or self._waiting[0].done()):
            if self._waiting[0].done():
                self._waiting.popleft()
            elif (connection := self._idle.pop()).reusable:
                self._waiting.popleft().set_result(connection)
            else:
                self._discard(connection)
        while self.server and len(self._opening) < min(len(self._waiting), _SIZE - len(self.connections)):
            self._opening.add(task := asyncio.create_task(self._open(self.server)))
            task.add_done_callback(self._opening.discard)

    async def _open(self, server: Server) -> None:
        try:
            async with asyncio.timeout(min(server.address.timeout or _WAIT_SECONDS, _LONGEST_CONNECT_SECONDS)):
                connection = await _connect(server)
        except TimeoutError:
            if not self.connections:
                self.shut("PostgreSQL does not answer new connections")
        except StorageError as error:
            if self.connections:  # The server may be full. Staying among those that are opening delays the next try.
                await asyncio.sleep(1)
            else:
                self.fail_waiting(str(error))
        else:
            if connection:
                self._opening.discard(asyncio.current_task())
                self.connections.add(connection)
                self._give_back(connection)


async def _connect(server: Server) -> Connection | None:
    """None if another server has taken the address. It cannot be used until `Watch` has checked it."""
    connection = await Connection.open(server.address)
    async with AsyncExitStack() as unless_ready:
        unless_ready.callback(connection.close)
        if connection.primary != server.primary:
            return None
        if connection.pid == server.watch_pid:
            raise StorageError("the database URL leads to a pooler in transaction mode; use session mode or no pooler")
        await connection.configure()
        unless_ready.pop_all()
    return connection
