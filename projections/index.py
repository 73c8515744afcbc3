"""The interface of an index of sessions. `projections.sqlite` and `projections.postgres` each implement it."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, TypeVar

from persistence.schema.header import Header
from persistence.schema.shapes import Object
from persistence.store import Log, NewBatch, Position
from projections.filters import Filters
from projections.history_rows import RowReader
from projections.listing import Listing, Order
from projections.registry import Saved, States
from projections.search.hits import Hits
from projections.search.query import Query
from projections.usage import UsageQuery, UsageSums
from projections.watchers import Watchers

T = TypeVar("T")


class View(NamedTuple):
    """One session as it was at `seq`."""

    listing: Listing
    seq: int
    rows: RowReader | None  # None if its log has no readable header
    most_bytes: float = math.inf  # A read that would fetch more raises TooLarge.
    size_of: Callable[[bytes], int] = len  # how long a stored message will be when its attachments are in it


class Extent(NamedTuple):
    """The furthest that a session's rows have gone, which a log that was damaged or cut short no longer does."""

    seq: int
    size: int  # They cover this many bytes of the log.
    context_seq: int  # of the context/replace in force, or -1
    parted_at: int | None = None  # If the log was cut and then written to, the first seq at which it differs.


class Remembered(NamedTuple):
    listing: Listing
    extent: Extent
    rows: RowReader
    ops: Callable[[], Awaitable[Sequence[Object]]]


class Checkpoint(NamedTuple):
    """The states that folding a log as far as `position` gave."""

    position: Position
    states: Saved


class TooLarge(Exception):
    def __init__(self, size: int) -> None:
        self.size = size


class StillIndexing(Exception):
    def __init__(self, seq: int, progress: float) -> None:
        self.seq, self.progress = seq, progress


class SessionIndex(Protocol):
    """The list, histories and search of one store's logs. All of it can be made again from those logs."""

    watchers: Watchers

    # For readers

    async def list(self, scope: str, filters: Filters, after: Order | None, count: int) -> Sequence[Listing]: ...

    async def workspaces(
        self, scope: str, archived: bool, after: Order | None, count: int
    ) -> Sequence[tuple[Listing, int]]:
        """The latest session of each workspace, in the list's order, with the number of sessions there."""

    async def listing(self, name: str) -> Listing | None: ...

    async def not_blank(self, names: Collection[str]) -> Collection[str]:
        """Those of these names whose session exists, and is known not to be blank."""

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        """Wait until the session's rows hold every acknowledged write, then call `use_view`, perhaps repeatedly.

        Raises StillIndexing if the wait takes more than `timeout` seconds.
        """

    async def complete_branches(self, log: Log) -> None:
        """Add any that are missing because an earlier release wrote the rows."""

    async def search(self, query: Query) -> Hits: ...

    async def usage(self, query: UsageQuery) -> UsageSums: ...

    async def position_before(self, log: Log, seq: int) -> Position:
        """Where to start reading the log to find an event soon. It does not wait for indexing."""

    def pending(self, scope: str | None, *, listings: bool = False) -> int:
        """How many sessions the index is behind on, or only those whose listing is. No scope means everyone's."""

    # For a session's writer. None of these waits for indexing, so the index can never hold up a write.

    async def checkpoint(self, log: Log, header: Header) -> Checkpoint | None: ...

    async def look_up(
        self, log: Log, seq: int, message_ids: Sequence[str], *, ops: bool
    ) -> tuple[Collection[str], Sequence[Object]] | None:
        """Which of the ids were in the history at `seq`, and the last ops if asked. None if the index cannot tell."""

    async def prepare(
        self, log: Log | Header, batch: NewBatch, listing: Listing, before: States, states: States
    ) -> None:
        """Add to a batch the rows that must commit with it, if there are any. A new log is given by its header.

        `before` has the states that the batch starts from, and `states` those that it leads to.
        """

    def prepare_all(self, header: Header, batches: AsyncIterator[NewBatch]) -> AsyncIterator[NewBatch]:
        """Prepare each batch of a whole log, for `LogStore.stage`."""

    def update(self, log: Log, end: Position, listing: Listing, states: States) -> int | None:
        """Hear from the writer where the log now stands. Returns the seq through which the rows are known to go."""

    def release(self, log: Log) -> None:
        """Hear that the writer has finished with the log."""

    # For upkeep

    async def count(self, scope: str) -> int: ...

    async def size(self, scope: str) -> int:
        """Bytes of the index. All owners share it, so only the empty scope is told."""

    def recheck(self, log: Log, *, from_scratch: bool = False) -> None:
        """Hear that a reader disagrees with the listing about whether the log is damaged."""

    async def remember(self, log: Log, use: Callable[[Remembered], Awaitable[T]]) -> T | None:
        """Call `use` with what the index was told of this log, whatever it holds now. None if there is nothing."""

    async def rebuild(self, scope: str) -> None:
        """Make one owner's rows again. The empty scope is the operator's, and means everyone's."""

    def purging(self, names: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Around the purging of logs. When it ends, the index holds none of their text."""
