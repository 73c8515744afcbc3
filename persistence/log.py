"""What the gateway asks of a store of logs."""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import msgspec

from persistence.schema.events import Event
from persistence.schema.header import Header


class Position(NamedTuple):
    """A boundary between frames. It carries a checksum of all that precedes it, so it can be checked later."""

    offset: int
    seq: int  # of the last event before it
    crc: int


START = Position(0, -1, 0)


class Stamp(NamedTuple):
    """Equal stamps mean that a file has not been touched. The times are never shown or sorted by."""

    size: int
    modified_ns: int
    changed_ns: int
    inode: int


class Batch(msgspec.Struct, gc=False):
    """Checked events in order. `end` is None when more of the same frame follows."""

    events: list[Event]
    end: Position | None
    text_size: int = 0  # bytes of JSON behind it, as a measure of memory and work


class Found(msgspec.Struct, gc=False):
    """A log met by `LogStore.list`."""

    name: str
    stamp: Stamp
    unchanged: bool = False  # It has the stamp that the caller knew, so its header was not read.
    header: Header | None = None
    fault: str | None = None  # Why the header could not be read.


class LogStore(Protocol):
    """Append-only logs by name. Each log has one writer at a time; the store does not enforce that.

    I/O failures are raised as StorageError, and a missing log as NotFound.
    """

    async def list(self, known: Mapping[str, Stamp]) -> list[Found]:
        """Every log. Only the headers of those whose stamp is not the known one are read."""

    async def create(self, name: str, header: Header, commits: Iterable[bytes]) -> Position:
        """Publish a new log whole or not at all. `commits` are runs of lines, made in a thread as needed."""

    async def append(self, name: str, end: Position, lines: bytes, last_seq: int) -> Position:
        """Add lines at `end` and sync them, or roll back. Whatever lay beyond `end` is first moved aside."""

    async def secure(self, name: str) -> None:
        """Make durable whatever a failed sync left in doubt about this log."""

    async def header(self, name: str) -> Header: ...

    def read_from(
        self, name: str, seq: int, near: Position = START, size: int | None = None
    ) -> AsyncGenerator[Batch, None]:
        """Stream the events from `seq` on, then raise Unreadable if more than a torn tail is left.

        `near` is a known position before `seq`, to spare reading what precedes it. With `size`, only that many
        bytes of the log exist for this reader: a commit that is not yet synced stays unseen.
        """

    async def continues(self, name: str, position: Position) -> bool:
        """Whether the log still starts with the bytes that `position` was taken from."""

    async def locate(self, names: Sequence[str]) -> Sequence[Stamp | None]:
        """The stamp of each log's file; None where the log has no file of its own, or is gone."""

    def release(self, name: str) -> None:
        """Give up whatever is held open for appending to this log."""
