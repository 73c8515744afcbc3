"""What the readers of history need from an index, whichever database holds it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from projections.catalog import Entry

T = TypeVar("T")

OPS_KEPT = 1000
_PLACE_BITS = 24


def place_at(seq: int, index: int = 0) -> int:
    """The place of a message that the event `seq` added. Every earlier one has a lower place."""
    return seq << _PLACE_BITS | index


class Row(NamedTuple):
    """One version of a message, without its body."""

    id: int
    place: int
    version: int
    seq: int
    size: int


class View(Protocol):
    """One session's rows, inside one read transaction."""

    async def places(self, message_ids: Sequence[str], seq: int) -> dict[str, int]:
        """The place of each of these messages that was in the history at `seq`."""

    async def rows(self, seq: int, start: int | None, count: int, *, older: bool) -> list[Row]:
        """Rows of the history as it was at `seq`, nearest first, from the place `start` (included) or from its end."""

    async def versions(self, message_id: str, after: int, count: int) -> list[Row]: ...

    async def bodies(self, ids: Sequence[int]) -> list[bytes]: ...

    def context(self) -> AsyncIterator[list[bytes]]:
        """The last context/replace and what followed it, in slices."""


class Index(Protocol):
    async def read(self, entry: Entry, look: Callable[[View | None, int], Awaitable[T]]) -> T:
        """Wait until a session's rows hold every acknowledged write, then `look` at them.

        `look` is given the seq of the snapshot, and no view if the log has no readable header. It may be called
        again if the index fails under it.
        """

    def progress(self, entry: Entry) -> float: ...
