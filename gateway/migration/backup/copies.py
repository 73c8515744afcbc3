"""Reading the files in a backup, to learn what they hold. Everything here blocks."""

import hashlib
import os
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import msgspec

from gateway.migration.backup.source import ENDING_BYTES, is_attachment, is_log
from gateway.sessions.named_attachments import NamedAttachments
from persistence.errors import Damaged, Unreadable
from persistence.files.reader import LogReader
from persistence.schema.events import Event, encode
from persistence.store import Position


class Copy(msgspec.Struct, rename="camel", omit_defaults=True):
    """What is known of one file in a backup."""

    version: str = ""  # of the source's item that it stands for, or empty if that is not known
    size: int = 0
    modified_ns: int = 0
    problem: tuple[str, str] | None = None  # a kind and a cause, which each run reports
    # The rest is for logs.
    identity: str | None = None
    created_at: int | None = None
    seq: int = -1  # of the last sound event that came from the source
    ending: bytes = b""  # its last bytes, if more of the source's frames can be put after them
    attachments: set[str] = set()  # the digests that it names
    needed: set[str] = set()  # those of them that blocks need
    rival: str | None = None  # If this copy outlived the source's log, the path of what has become of that.

    @property
    def end(self) -> Position:
        return Position(self.size, self.seq, 0)

    def stamp(self, file: Path) -> None:
        status = os.stat(file)
        self.size, self.modified_ns = status.st_size, status.st_mtime_ns


def examine(file: Path, path: str, earlier: Copy | None = None) -> Copy:
    """Check the file that is to have this path. Of a log that has grown from an `earlier` copy, only the rest is read.

    The size that is given for a sound log leaves out any torn tail.
    """
    (copy := Copy()).stamp(file)
    if is_attachment(path):
        with file.open("rb") as content:
            copy.version = hashlib.file_digest(content, "sha256").hexdigest()
        if not path.endswith(copy.version):
            copy.problem = Damaged.kind, "the attachment does not have the bytes that were stored"
    elif is_log(path):
        try:
            _examine_log(file, copy, earlier or Copy())
        except Unreadable as error:
            copy.problem = error.kind, str(error)
    return copy


def _examine_log(file: Path, copy: Copy, earlier: Copy) -> None:
    named, end = NamedAttachments(), earlier.end
    named.digests, named.needed = set(earlier.attachments), set(earlier.needed)
    copy.attachments, copy.needed = named.digests, named.needed  # Shared, so that they are right even after damage.
    with LogReader(file) as reader:
        header = reader.header()[0]
        copy.identity, copy.created_at, copy.seq = header.identity, header.created_at, end.seq
        for batch in reader.batches(end):
            named.add(batch.events)
            end = batch.end or end
            copy.seq = end.seq
        copy.size, copy.ending = end.offset, b"".join(reader.frames.raw(end.offset - ENDING_BYTES, end.offset))


def events_in(file: Path) -> Generator[Event, None, None]:
    """The events of a log, as far as it can be read."""
    with suppress(Unreadable), LogReader(file) as reader:
        for batch in reader.batches():
            yield from batch.events


def begins_with(file: Path, other: Path, through: int) -> bool:
    """Whether a log has the same events as another up to a seq, in whatever frames."""
    with closing(events_in(file)) as ours, closing(events_in(other)) as theirs:
        return all(encode(next(ours, None)) == encode(event) for event in islice(theirs, through + 1))
