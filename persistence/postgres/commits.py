"""Group commit: the appends that are waiting, whichever sessions they are for, share one statement and one sync."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from persistence.errors import StorageError
from persistence.postgres.connection import SQL, RolledBack
from persistence.store import Log

_MOST_COMMITS, _MOST_BYTES = 256, 2**20  # in one group
_GROUPS_AT_ONCE = 2  # While the server stores one group, we make the next.
_PATIENCE_SECONDS = 0.05  # After this long another group goes all the same, in case those connections have died.
_OWNER = "commits"  # The pool limits each owner's connections. A group has many owners, so groups count as one.


class IndexRows(NamedTuple):
    """What the index stores with a commit's events. A None changes nothing, and saves the server some work."""

    active_at: int | None  # This one is always stored.
    states: bytes | None = None  # the actor's checkpoint
    announce: bool = False  # Other replicas have a change to show in the list.
    listing: bytes | None = None
    age: int | None = None
    runner: str | None = None  # It is stored with the listing.
    blank: bool | None = None
    archived: bool | None = None
    pinned: bool | None = None
    subagent: bool | None = None
    workspace: int | None = None  # It is stored with the facets.
    facets: list[int] | None = None
    changes: list[Any] | None = None
    only_adds: bool = False  # The changes put messages with different ids, and do nothing else but set the title.
    ops: list[Any] | None = None
    usage_rows: list[Any] | None = None
    removed_usage: list[int] | None = None
    first_seq: int | None = None
    last_seq: int | None = None
    removals: list[Any] | None = None
    marks: list[Any] | None = None
    type_rows: list[Any] | None = None
    annotation_rows: list[Any] | None = None


class _Waiting(NamedTuple):
    log: Log
    sid: int
    commit: tuple[object, ...]
    size: int
    stored: asyncio.Future[int | None]


class GroupCommits:
    """A commit is a value of the SQL type `new_commit`. Storing one gives the log's new size, or None if it lost."""

    def __init__(self, fetch: Callable[..., Awaitable[list[Any]]], replica: str) -> None:
        self._fetch = partial(fetch, SQL.append, replica=replica)
        self._waiting: deque[_Waiting] = deque()
        self._sender: asyncio.Task[None] | None = None
        self._groups: set[asyncio.Task[None]] = set()

    async def store(self, log: Log, sid: int, commit: tuple[object, ...], size: int) -> int | None:
        """For a commit that takes the server little time, because the others in its group wait for it."""
        stored: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(log, sid, commit, size, stored))
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())
        return await stored or await self.store_alone(log, sid, commit)

    async def store_alone(self, log: Log, sid: int, commit: tuple[object, ...]) -> int | None:
        """This waits for the log's lock, on a connection that counts towards its owner's."""
        if log.gone:
            return None
        rows = await self._fetch(scope=log.scope, sids=[sid], commits=[commit], wait=True)
        return rows[0]["new_size"] if rows else None

    async def _send_all(self) -> None:
        try:
            while self._waiting:
                if len(self._groups) >= _GROUPS_AT_ONCE:
                    await asyncio.wait(self._groups, timeout=_PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                self._groups.add(task := asyncio.create_task(self._send(self._take())))
                task.add_done_callback(self._groups.discard)
        finally:
            self._sender = None

    def _take(self) -> list[_Waiting]:
        group, room = list[_Waiting](), _MOST_BYTES
        while self._waiting and room > 0 and len(group) < _MOST_COMMITS:
            group.append(self._waiting.popleft())
            room -= group[-1].size
        return group

    async def _send(self, group: list[_Waiting]) -> None:
        """A commit that is known not to be stored gets None, and is then tried alone."""
        sids = [None if one.log.gone else one.sid for one in group]  # A failover may have lost a log meanwhile.
        sizes: dict[int, int] = {}
        failure: Exception | None = StorageError("the database has been closed")
        try:
            with suppress(RolledBack):
                rows = await self._fetch(scope=_OWNER, sids=sids, commits=[one.commit for one in group], wait=False)
                sizes = dict(map(tuple, rows))
            failure = None
        except Exception as error:
            failure = error
        finally:
            for number, one in enumerate(group, 1):
                if one.stored.done():
                    continue
                if failure:
                    one.stored.set_exception(failure)
                else:
                    one.stored.set_result(sizes.get(number))
