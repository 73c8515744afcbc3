"""The ids of a set of logs in order, so that finding those with a prefix costs what it finds."""

from bisect import bisect_left, insort
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import unquote

from persistence.errors import NotFound, Unreadable
from persistence.names import is_hashed, scope_of_name
from persistence.store import Log

_SORT_FROM = 100  # From this many new ids on, one sort is quicker than inserting each.


class SortedIds:
    """Names are put in order only when their owner next asks, so start-up and writes pay next to nothing."""

    def __init__(self, find: Callable[[str], Awaitable[Log | None]]) -> None:
        """`find` gives the log with a name. A long id is named by its hash, so it has to be read from the header."""
        self._find = find
        self._unsorted: dict[str, set[str]] = {}  # names, by scope
        self._sorted: dict[str, list[str]] = {}  # ids, by scope
        self._long_ids: dict[str, str] = {}  # by name

    def add(self, name: str) -> None:
        self._unsorted.setdefault(scope_of_name(name), set()).add(name)

    def remove(self, name: str) -> None:
        scope = scope_of_name(name)
        if name in self._unsorted[scope]:
            self._unsorted[scope].remove(name)
        else:
            del self._sorted[scope][bisect_left(self._sorted[scope], self._id_of(name, scope))]
        self._long_ids.pop(name, None)

    async def starting_with(self, scope: str, prefix: str, count: int) -> list[str]:
        if names := self._unsorted.get(scope):
            await self._read_long_ids(names, scope)
            self._sort(names, scope)
        ids = self._sorted.get(scope, [])
        start = bisect_left(ids, prefix)
        return [id for id in ids[start : start + count] if id.startswith(prefix)]

    async def _read_long_ids(self, names: set[str], scope: str) -> None:
        tried = set[str]()
        while hashed := {name for name in names if is_hashed(name.removeprefix(scope))} - tried:
            tried |= hashed  # More may be added while these are read.
            for name in hashed:
                with suppress(Unreadable, NotFound):  # A log whose header is lost goes by its name.
                    header = await log.header() if (log := await self._find(name)) else None
                    if header and name in names:
                        self._long_ids[name] = header.id

    def _sort(self, names: set[str], scope: str) -> None:
        ids, new = self._sorted.setdefault(scope, []), [self._id_of(name, scope) for name in names]
        names.clear()
        if len(new) < _SORT_FROM:
            for id in new:
                insort(ids, id)
        else:
            ids[:] = sorted(ids + new)

    def _id_of(self, name: str, scope: str) -> str:
        return self._long_ids.get(name) or unquote(name.removeprefix(scope))
