"""What the gateway asks of a back end."""

from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from gateway.fiber import Fiber
from gateway.sessions.commit import Commit
from gateway.sessions.ledger import Ledger
from gateway.sessions.summary import SessionList, Summary
from persistence.folder import Folder
from persistence.log import Position
from persistence.schema.header import Header
from persistence.schema.shapes import Shape
from persistence.trash import Trashed
from projections.catalog import Entry, Filters
from projections.listing import Fault, Listing
from projections.paging import PAGE_BYTES
from projections.search import Hits, Query
from projections.views import Index

T = TypeVar("T")


class Events(NamedTuple):
    lines: list[bytes]
    more: bool
    near: Position  # where to start reading what follows
    fault: Fault | None = None  # what stopped the reading, if not the end of the log


class InTrash(NamedTuple):
    item: Trashed
    listing: Listing
    size: int


class Usage(Shape):
    sessions: int
    log_bytes: int
    cache_bytes: int
    trash_bytes: int
    aside_bytes: int


class Backend(Protocol):
    """Sessions go by name, and a `scope` is the part of a name that says whose it is.

    Whatever changes one session is called by that session's actor.
    """

    spool: Path | None  # where a large upload can wait; None for the system's temporary folder

    @property
    def index(self) -> Index: ...

    async def start(self, fiber: Fiber) -> None: ...

    async def is_ready(self) -> bool: ...

    async def find(self, name: str) -> Entry | None:
        """The same entry for as long as it is held and its log lasts. Listeners are told of its commits."""

    async def attach(self, name: str) -> Ledger | None: ...

    async def create(self, name: str, header: Header, decide: Callable[[Commit], object]) -> Ledger | None:
        """A new log, with its first commit if `decide` makes one. None if another replica made it first."""

    async def rewrite(self, name: str, source: Ledger | None, work: Callable[[Folder, int | None], T]) -> T:
        """Let blocking `work` make or replace the log `name`, whole, in a folder.

        The folder holds the log of `source`, and `work` is given its size. The actor must then `attach` again.
        """

    async def inspect(self, ledger: Ledger, work: Callable[[Folder], T], is_sound: Callable[[T], bool]) -> T:
        """Let blocking `work` read the stored log from a folder. Its finding outranks what was believed."""

    async def read_events(
        self, entry: Entry, after: int, limit: int, near: Position | None = None, budget: int = PAGE_BYTES
    ) -> Events:
        """One page of the synced events after `after`. It attaches no actor, and waits for no index."""

    async def page(self, filters: Filters, limit: int, cursor: str | None, *, hide_blank: bool) -> SessionList: ...

    async def summary(self, entry: Entry) -> Summary: ...

    async def search(self, query: Query) -> Hits: ...

    async def counts(self, scope: str) -> tuple[int, int, int]:
        """Of sessions: all, those whose indexes are behind, and those whose list rows may be too."""

    async def usage(self, scope: str, largest: int) -> tuple[Usage, list[tuple[Listing, int]]]: ...

    async def reindex(self, scope: str) -> None: ...

    async def compact(self, ledger: Ledger) -> str | None:
        """Repack a log, or say why not."""

    async def put_in_trash(self, entry: Entry, now: int) -> None: ...

    async def trashed(self, scope: str, name: str | None = None) -> list[Trashed]:
        """Most recently deleted first."""

    async def describe(self, items: list[Trashed]) -> list[InTrash]: ...

    async def take_back(self, item: Trashed) -> None: ...

    def purging(self, names: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Around calls of `purge`. When it ends, nothing derived holds the sessions' text."""

    async def purge(self, name: str, *, keep_present: bool) -> None: ...

    async def has_receipt(self, name: str, key: str) -> bool: ...

    async def add_receipt(self, name: str, key: str) -> None: ...
