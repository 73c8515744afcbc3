"""What a backup is taken from. Either kind of store is shown as the files of a data folder."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from persistence.layout import SUFFIX
from persistence.schema.header import Header
from persistence.store import START, Position

ENDING_BYTES = 8  # A frame ends with the checksum of its text, so its last few bytes tell it from any other.


class Moved(Exception):
    """A file was moved, replaced or removed after it was listed."""


class CannotRead(Exception):
    """One file of the source cannot be read, though the others may be."""


@dataclass
class Item(ABC):
    path: str  # inside a data folder, with forward slashes
    version: str  # This changes with the item's bytes, and not when it moves. That of an attachment is its digest.
    size: int
    modified_ns: int | None = None
    seq: int | None = None  # of a log's last event, if the source knows that

    @abstractmethod
    def read(self, after: Position = START) -> AsyncGenerator[bytes, None]:
        """The bytes that the item had when it was listed."""

    async def header(self) -> Header | None:
        """None if this is not a log, or if its header is damaged."""
        return None

    async def ending_at(self, end: Position) -> bytes:
        """The last few bytes of a log before this place."""
        return b""

    def has_changed(self) -> bool:
        """Whether `read` may have given other bytes than those that were listed."""
        return False


class Listed(NamedTuple):
    items: list[Item]
    moving: set[str]  # The items with these names may not be all that they have.


class Source(Protocol):
    place: str  # which store this is, in words that hold no secret

    async def receipts(self) -> set[str]: ...

    async def unfinished_redactions(self) -> set[str]: ...

    async def list(self) -> Listed:
        """The logs and what belongs to them, and at least the attachments that those logs name."""


def is_log(path: str) -> bool:
    return path.endswith(SUFFIX)


def is_attachment(path: str) -> bool:
    """False for the empty files that mark an attachment, whose names have a suffix."""
    return path.startswith("blobs/") and "." not in path


def name_in(path: str) -> str:
    """The name of the session that a file belongs to. For an attachment and its marks, it is the attachment's path."""
    return path.removeprefix("sessions/").removeprefix("trash/").removeprefix("aside/").partition(".")[0]
