"""One conversation of a file, as the importer reads it."""

import asyncio
import os
from collections.abc import Container, Iterator

from gateway.formats.errors import TOO_DEEP, SourceError
from gateway.formats.json_lines import Json
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Step, Transcript
from gateway.formats.tools import READERS_VERSION
from gateway.importer.open_calls import LIVE_SECONDS, settle_open_calls
from gateway.importer.progress import Progress
from persistence.names import hash_of
from persistence.schema.shapes import now_ms

STEPS_AT_A_TIME = 500


class Reading:
    def __init__(self, file: SourceFile, transcript: Transcript, file_modified_at: int) -> None:
        self.file, self.header = file, transcript.header
        self.path = os.fsencode(file.path.absolute()).decode(errors="replace")
        self._transcript = transcript
        self._modified_at = transcript.modified_at or file_modified_at
        self.snapshot = (self._modified_at, transcript.stamp) if self.header.snapshot else (0, "")

    def steps(self, progress: Progress, bookmark: Json | None = None, *, past: Container[str] = ()) -> Iterator[Step]:
        """The calls of the messages in `past` do not count as running."""
        # A copy of an old transcript is a new file too, so its last call must be recent, or it must have grown.
        has_grown = progress.first_modified_at not in (0, self._modified_at)

        def is_running(message: Json) -> bool:
            called_at = message.get("time", self._modified_at)
            return message["id"] not in past and _is_recent(self._modified_at) and (has_grown or _is_recent(called_at))

        self.file.unknown_kinds.clear()
        try:
            yield from settle_open_calls(self._transcript.read(bookmark), is_running)
        except RecursionError:  # The JSON parser accepts deeper values than the readers' own recursion can follow.
            raise SourceError(TOO_DEEP) from None

    def describe(self, progress: Progress) -> None:
        progress.readers_version, progress.path = READERS_VERSION, hash_of(self.path)
        progress.first_modified_at = progress.first_modified_at or self._modified_at
        progress.own_id = self.header.session_id if self.header.formerly else ""
        progress.snapshot = self.snapshot
        progress.had_bad_lines |= bool(self.file.bad_lines)


async def pause(count: int) -> None:
    """Now and then, let the event loop handle other imports, Ctrl-C and the connection's pings."""
    if count % STEPS_AT_A_TIME == STEPS_AT_A_TIME - 1:
        await asyncio.sleep(0)


def _is_recent(time: int) -> bool:
    return now_ms() - time < LIVE_SECONDS * 1000
