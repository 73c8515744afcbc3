"""What both ends of a migration have in common: where a log belongs, and comparing two logs."""

from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple, Protocol

from persistence.errors import Conflict, StorageError
from persistence.reader import LogReader
from persistence.schema.events import encode
from persistence.schema.header import Header


class Place(NamedTuple):
    name: str
    deleted_at: int | None = None  # None: it is not in the trash


class Store(Protocol):
    async def places(self) -> list[Place]:
        """Where there are logs. The other methods know only of these."""

    async def fetch(self, place: Place, path: Path) -> bytes:
        """Copy a log to a file. Returns the label that a folder's trash needs for it, if one is known."""

    async def put(self, place: Place, path: Path, label: bytes) -> None:
        """Store a sound log and read it back. It takes the place of the one that was fetched from there."""

    async def receipts(self) -> set[str]: ...

    async def add_receipts(self, digests: set[str]) -> None: ...

    async def check(self) -> None:
        """Raise if the whole store is out of reach."""


def header_of(path: Path) -> Header:
    with LogReader(path) as log:
        return log.header()[0]


def count_events(path: Path) -> int:
    """Raises Unreadable unless all of the log, but for a torn tail, can be read."""
    with LogReader(path) as log:
        return sum(len(batch.events) for batch in log.batches())


def events_missing(source: Path, target: Path) -> int:
    """How many events the target lacks at its end. Any other difference is a Conflict."""
    missing = 0
    with LogReader(source) as ours, LogReader(target) as theirs:
        if ours.header()[0] != theirs.header()[0]:
            raise Conflict("the target has another session with this id")
        events = (chain.from_iterable(batch.events for batch in log.batches()) for log in (ours, theirs))
        for seq, (wanted, found) in enumerate(zip_longest(*events)):
            if found is None:
                missing += 1
            elif wanted is None:
                raise Conflict(f"the target has events that the source lacks, from event {seq} on")
            elif encode(wanted) != encode(found):  # As text, since 1, 1.0 and true are equal in Python.
                raise Conflict(f"the target differs from the source at event {seq}")
    return missing


def verify(source: Path, read_back: Path) -> None:
    try:
        if missing := events_missing(source, read_back):
            raise Conflict(f"its last {missing} events are missing")
    except Conflict as error:
        raise StorageError(f"the copy did not read back the same: {error}") from None
