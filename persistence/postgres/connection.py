"""One connection to PostgreSQL, with its errors translated. It keeps what `Watch` needs to tell if it has died."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

import asyncpg

from persistence.errors import StorageError
from persistence.postgres.url import MALFORMED, Address
from persistence.queries import queries_beside

SQL = queries_beside(__file__)

_FAILURES = (OSError, TimeoutError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
# These begin the codes of errors in a statement's own data, and of a deadlock.
_CODES_OF_ROLLBACKS = "22", "23", "54", "40P01"


class RolledBack(StorageError):
    """The statement is known to have changed nothing. After any other failure it may have been committed."""


class Connection:
    def __init__(self, driver: Any) -> None:
        self._driver = driver
        self._closed_because: str | None = None
        self.pid = 0  # of its process on the server
        self.primary: datetime | None = None  # when its server started, which tells servers apart; None for a standby
        self.arguments: Sequence[object] | None = None  # of the statement that is waiting for an answer, if one is
        self.quiet_seconds = 0  # since it was last used, or seen to be at work

    @classmethod
    async def open(cls, address: Address) -> Self:
        """The caller sets the time limit."""
        try:
            connection = cls(await asyncpg.connect(address.url, timeout=None, ssl=address.tls))
        except asyncpg.ClientConfigurationError as error:
            raise StorageError(f"the database URL cannot be used: {error.args[0]}") from None
        except (ValueError, IndexError, OverflowError) as error:  # Its message may quote a piece of the password.
            raise _translated(error) if isinstance(error, OSError) else StorageError(MALFORMED) from None
        except _FAILURES as error:
            raise _translated(error) from None
        try:
            ((connection.pid, connection.primary),) = await connection.fetch(SQL.identify)
        except StorageError:
            connection.close()
            raise
        return connection

    @property
    def reusable(self) -> bool:
        return not (self._driver.is_closed() or self._driver.is_in_transaction())

    async def configure(self) -> None:
        """These are statements, because a pooler such as PgBouncer refuses them as start-up parameters."""
        await self.execute(SQL.configure)
        with suppress(StorageError):  # It needs PostgreSQL 14, and not on Windows.
            await self.execute(SQL.end_abandoned_statements)

    def fetch(self, statement: str, *arguments: object) -> Awaitable[list[Any]]:
        return self._call(self._driver.fetch, statement, *arguments)

    def execute(self, script: str) -> Awaitable[object]:
        return self._call(self._driver.execute, script)

    def listen(self, channel: str, on_payload: Callable[[str], None]) -> Awaitable[None]:
        return self._call(self._driver.add_listener, channel, lambda *notice: on_payload(notice[-1]))

    def close(self, cause: str | None = None) -> None:
        """This waits for nothing. A statement that is in progress fails with the cause."""
        self._closed_because = self._closed_because or cause
        self._driver.terminate()

    async def _call(self, method: Callable[..., Awaitable[Any]], text: str, *arguments: object) -> Any:
        self.arguments, self.quiet_seconds = arguments, 0
        try:
            return await method(text, *arguments)
        except asyncio.CancelledError:
            # asyncpg would send a cancel request and wait for its effect, which a silent server never has. Such a
            # request also makes a commit visible that is still waiting for the standby.
            self.close()
            raise
        except _FAILURES as error:
            raise StorageError(self._closed_because) if self._closed_because else _translated(error) from None
        finally:
            self.arguments, self.quiet_seconds = None, 0


def _translated(error: Exception) -> StorageError:
    """The server's detail and hint are left out, because they may quote stored text."""
    cause = str(error.args[0] if isinstance(error, asyncpg.PostgresError) else error) or type(error).__name__
    is_rollback = isinstance(error, asyncpg.PostgresError) and error.sqlstate.startswith(_CODES_OF_ROLLBACKS)
    return (RolledBack if is_rollback else StorageError)(f"PostgreSQL failed: {cause}")
