"""Making an export from a log in some data folder, which is neither locked nor changed.

Its lines may refer to earlier ones, and to the folder's attachments. The command resolves those, and not the gateway,
because a few bytes of them could stand for gigabytes.
"""

from collections.abc import AsyncIterator, Generator
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import IO

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import holds_any
from gateway.formats.sessiongate.log import is_stored_log, stored_text, write_lines
from gateway.sessions.attachments import Attachments
from persistence.errors import Unreadable
from persistence.files.blobs import FileBlobs
from persistence.files.folder import Folder
from persistence.files.log import FileLog
from persistence.files.pools import Pools
from persistence.files.reader import LogReader
from persistence.frames import BadFrame
from persistence.schema.attachments import LINK_PREFIX, may_hold_detached
from persistence.schema.events import encode
from persistence.schema.lines import VERSION_2
from persistence.threads import iterate_in_thread


def needs_its_folder(path: Path) -> bool:
    """Whether a file is a stored log that may refer to anything. Any other can be sent to a gateway as it is."""
    with LogReader(path) as log, suppress(BadFrame):
        if is_stored_log(log.frames):
            text = stored_text(log.frames, log.frames.end_of(0))
            return holds_any(text, LINK_PREFIX.encode(), f'"type":"{VERSION_2}'.encode())
    return False


async def export_stored_log(path: Path, out: IO[bytes]) -> None:
    folder = Folder(path.resolve().parent.parent)

    async def pages(log: LogReader, attachments: Attachments) -> AsyncIterator[list[bytes]]:
        async with aclosing(iterate_in_thread(_lines(log), len)) as lines:
            async for line in lines:
                if may_hold_detached(line) and not (folder.data / "blobs").is_dir():
                    raise SourceError(
                        f"the log has attachments, and {folder.data / 'blobs'} is not there; import it from its data "
                        "folder, or make that an empty folder to go without them"
                    )
                yield [await attachments.in_event_json(line)]

    try:
        with LogReader(path) as log, closing(Pools(folder)) as pools:
            header, _ = log.header()
            attachments = Attachments(FileBlobs(pools), FileLog(pools, header.name, log.stamp))
            async for text in write_lines(header, pages(log, attachments), attachments):
                out.write(text)
    except Unreadable as error:
        raise SourceError(str(error)) from None


def _lines(log: LogReader) -> Generator[bytes, None, None]:
    for batch in log.batches():
        yield from map(encode, batch.events)
