"""Writing a compact copy of a log's file. Everything here blocks."""

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from persistence.compaction import FEWEST_LOOSE_FRAMES, FramePacker, Packed
from persistence.errors import Damaged
from persistence.files.folder import Folder
from persistence.files.reader import LogReader
from persistence.files.sharing import when_free
from persistence.files.staged import StagedFile
from persistence.frames import FRAME_BYTES, BadFrame
from persistence.schema.events import Event
from persistence.store import Position

_BYTES_SAVED_PER_FRAME = 80
_WORTHWHILE_SAVING = 0.1  # The whole file is written again, so a long log waits until it has much to gain.


def is_loose(path: Path) -> bool:
    """This reads only the headers of frames."""
    with LogReader(path) as log:
        frames, count, start = log.frames, 0, 0
        with suppress(BadFrame):
            while start < frames.size:
                count, start = count + 1, frames.end_of(start)
        spare = count - 2 * frames.declared_size(0) // FRAME_BYTES
        return spare >= FEWEST_LOOSE_FRAMES and spare * _BYTES_SAVED_PER_FRAME >= frames.size * _WORTHWHILE_SAVING


def copy_compactly(path: Path, end: Position, copy: StagedFile) -> Generator[Position, None, None]:
    """Copy the log as far as `end`, and yield the position in the copy after each frame."""

    def write(frames: list[Packed]) -> Generator[Position, None, None]:
        for packed in frames:
            copy.write(packed.frame)
            yield Position(copy.size, packed.last_seq, copy.crc)

    with LogReader(path, end.offset) as log:
        header, reached = log.header()
        copy.write(b"".join(log.frames.raw(0, reached.offset)))
        yield reached
        packer, commit = FramePacker(header), list[Event]()
        for batch in log.stored_batches(reached):
            commit += batch.events
            if batch.end:
                yield from write(packer.add(commit))
                commit, reached = [], batch.end
        if reached != end:
            raise Damaged("the log was changed by another program")
        yield from write(packer.finish())


def replace_file(folder: Folder, name: str, end: Position, copy: StagedFile) -> None:
    """If this raises, the old file is still in place."""
    path = folder.path(name)
    if path.stat().st_size > end.offset:
        folder.set_aside(name, end.offset, "torn")
    folder.close_handle(name)
    when_free(folder.disk.rename, copy.path, path)
    folder.syncs.mark_pending(path.parent)  # Either file holds every write so far, and the next one will sync this.
