"""The interface of a store of logs. `persistence.files` and `persistence.postgres` each implement it.

Every method reports a failure of the disk or the database as StorageError.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol

import msgspec

from persistence.blobs import BlobStore
from persistence.errors import Gone
from persistence.names import id_of, scope_of_name
from persistence.owners import Owners
from persistence.schema.deltas import Source
from persistence.schema.events import Event
from persistence.schema.header import Header
from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT


class Position(NamedTuple):
    """A place between two commits. A store that finds events by seq alone may leave the other fields 0."""

    offset: int  # bytes before it
    seq: int  # of the last event before it
    crc: int  # of all the bytes before it, which shows later whether a file still begins the same way


START = Position(0, -1, 0)

Switch = Callable[[], Awaitable[Position]]  # It puts a compacted log in place, and returns where that ends.


class Batch(msgspec.Struct, gc=False):
    """Events that were read, in order. `end` is None when more of the same commit may follow."""

    events: list[Event]
    end: Position | None
    text_size: int = 0  # bytes of JSON that they were decoded from


class NewBatch(msgspec.Struct, gc=False):
    """Events to store, with the lines that they encode to. A store is given those of `schema/lines.py`."""

    events: list[Event]
    lines: bytes
    index_rows: Any = None  # An index in the same database as the logs puts here what must commit with the events.


class Salvaged(NamedTuple):
    """A stretch of a damaged log: what it holds, or else the `fault` that makes it unreadable."""

    offset: int
    size: int
    events: Sequence[Event] = ()
    header: Header | None = None
    fault: str | None = None
    remains: bytes = b""  # the text that a faulty stretch still decompresses to, any of which may be wrong


class Stamp(NamedTuple):
    """A file's status. Equal stamps mean that it has not been touched. The times are never shown or sorted by."""

    size: int
    modified_ns: int = 0
    changed_ns: int = 0
    inode: int = 0


class Trashed(NamedTuple):
    deleted_at: int
    name: str
    size: int
    listing: bytes  # how the list last showed the session, or empty if that is not known


class Usage(NamedTuple):
    sessions: int
    log_bytes: int
    trash_bytes: int
    aside_bytes: int
    largest: list[tuple[str, int]]  # the name and size of each of the largest logs


class Log(ABC):
    """One stored log. Only its store changes these fields.

    The store gives everyone the same object until the log is deleted or replaced. It is then `gone` for good, and
    whatever takes its name is another object.
    """

    __slots__ = ("__weakref__", "deleted_at", "gone", "name", "scope", "seq", "size")

    def __init__(self, name: str, size: int, seq: int | None, deleted_at: int | None = None) -> None:
        self.name, self.scope = name, sys.intern(scope_of_name(name))
        self.size = size
        self.seq = seq  # of its last event, if the store knows that without reading the log
        self.deleted_at = deleted_at  # set if it is in the trash
        self.gone = False

    @property
    def end(self) -> Position:
        """Where the log ends, for a caller that has not read it and means to replace it."""
        return Position(self.size, -1 if self.seq is None else self.seq, 0)

    def gone_error(self) -> Gone:
        return Gone(f"no session {id_of(self.name)!r}")

    @abstractmethod
    async def header(self) -> Header:
        """Raises Damaged if it cannot be read."""

    @abstractmethod
    def read(
        self, after: int = -1, near: Position = START, *, until: int = MAX_INT, to_end_of_file: bool = False
    ) -> AsyncGenerator[Batch, None]:
        """Stream the events after a seq. It ends in Unreadable if anything but a torn tail is in the way.

        `near` is a position at or before `after`, which saves reading from the start. Only what is durable is read,
        unless `to_end_of_file` asks for every byte that is there. It stops after the frame that holds the seq `until`.
        """

    @abstractmethod
    async def messages_at(self, sources: Collection[Source]) -> dict[Source, Message]:
        """The message at each source, unless it cannot be read. This costs what their events do."""

    @abstractmethod
    def salvage(self) -> AsyncGenerator[Salvaged, None]:
        """Stream all of the log, going on past damage. Raises Unsupported if a later release wrote any of it."""

    @abstractmethod
    async def append(self, end: Position, batch: NewBatch) -> Position | None:
        """Store the batch durably after `end`, all of it or none. Returns None if the log no longer ends there."""

    @abstractmethod
    async def keep_original(self) -> str:
        """Copy the log, byte for byte, to where only a purge removes it. Returns where that is."""

    async def refresh(self) -> None:  # noqa: B027
        """Bring the fields up to date, in a store that other processes write to as well."""

    async def sync(self) -> None:  # noqa: B027
        """Make sure that all that can be read is durable, in a store where a failed write can leave that in doubt."""

    def close(self) -> None:  # noqa: B027
        """Say that the writer which opened or created this log has finished with it."""


class LogStore(Protocol):
    """Append-only logs by name. A name begins with a scope, which says whose session it is."""

    blobs: BlobStore
    trash: Trash
    receipts: Receipts
    redactions: RedactionMarks
    owners: Owners

    async def find(self, name: str, *, writing: bool = False) -> Log | None:
        """The log with this name. A caller that is `writing` must close it."""

    async def logs(self, scope: str | None = None) -> Sequence[Log]:
        """Every log, or every log of one owner, those in the trash too."""

    async def ids(self, scope: str, prefix: str, count: int) -> list[str]:
        """The first ids that begin with the prefix, in order of their code points."""

    async def originals(self, scope: str) -> Sequence[Original]: ...

    async def locate(self, names: Sequence[str]) -> Sequence[Stamp | None]:
        """The stamp of each log's file, or None where there is no such file."""

    async def create(self, header: Header, batch: NewBatch) -> tuple[Log, Position] | None:
        """Store a new log, open for writing, and return it with its end. Returns None if the name is taken."""

    def stage(self, header: Header, batches: AsyncIterator[NewBatch]) -> AbstractAsyncContextManager[Log]:
        """Write a whole log that nobody can find yet. It is discarded unless it is published or put in the trash."""

    async def publish(self, staged: Log, replacing: tuple[Log, Position] | None = None) -> None:
        """Give a staged log its name in one step, perhaps in place of a log that ends at that position.

        Raises Conflict if the name is taken, or if the log to be replaced has been written to since.
        """

    async def claim(self, log: Log) -> None:
        """Make other replicas' appends wait for a moment, so that the log can be replaced before it grows again."""

    async def maybe_loose(self, count: int) -> list[str]:
        """The names of up to so many recent logs that compacting might shrink."""

    async def is_loose(self, log: Log) -> bool:
        """Whether compacting the log is worth its cost. This decompresses nothing."""

    def compacting(self, log: Log, end: Position) -> AbstractAsyncContextManager[Switch]:
        """Pack a log's events into fewer frames, while others go on reading and writing. It stays the same Log.

        Its writer then calls the Switch, if the log still ends at `end`. Otherwise the work may be discarded.
        """

    async def usage(self, scope: str, largest: int) -> Usage: ...


class Trash(Protocol):
    """Deleted logs. One name may be here several times, each with its own time of deletion."""

    async def put(self, log: Log, deleted_at: int, listing: bytes, *, at_seq: int | None = None) -> None:
        """With `at_seq`, this raises Conflict if another replica has written past that event, or moved the log."""

    async def page(self, scope: str, before: tuple[int, str] | None, count: int) -> list[Trashed]:
        """Most recently deleted first, starting after the item with this time and name."""

    async def ids(self, scope: str, prefix: str, count: int) -> list[str]:
        """What `LogStore.ids` gives, for the trash. Each id comes once."""

    async def find(self, name: str, deleted_at: int) -> Log | None: ...

    async def deletion_times(self, name: str) -> list[int]:
        """When each log of this name was deleted, latest first."""

    async def restore(self, name: str, deleted_at: int) -> None: ...

    async def replace(self, old: Log, staged: Log, listing: bytes) -> None:
        """Put a staged log in place of one that `find` gave. Raises Conflict if that has left the trash since."""

    async def purge(self, name: str, *, keep_present: bool, deleted_before: int = MAX_INT) -> None:
        """Remove every log of this name and all that was kept of them.

        `keep_present` spares the one that is not deleted, and those that were deleted at `deleted_before` or later.
        """


class Original(Protocol):
    """Bytes of a session that no read returns, such as the damaged log that a repair set aside."""

    log: Log  # It can only be salvaged.
    where: str

    def raw(self) -> AsyncGenerator[bytes, None]:
        """Stream the bytes as they are stored."""

    async def remove(self) -> None: ...


class RedactionMarks(Protocol):
    """A durable mark for each redaction that has begun and not finished. Each is a name that begins with a scope."""

    async def add(self, name: str) -> None: ...

    async def remove(self, names: Collection[str]) -> None: ...

    async def all(self) -> set[str]: ...


class Receipts(Protocol):
    """A mark for each import, so that a session which was then deleted is not imported again.

    Receipts outlast a purge, so each is only a hash. It is prefixed with the owner's scope, so an erasure can find it.
    """

    async def has(self, receipt: str) -> bool: ...

    async def add(self, receipts: Collection[str]) -> None: ...

    async def all(self) -> set[str]: ...

    async def of_owner(self, scope: str) -> set[str]:
        """A store that can find them without listing everyone's should do so."""
        return {receipt for receipt in await self.all() if scope_of_name(receipt) == scope}
