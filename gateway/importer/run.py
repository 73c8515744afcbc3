"""Imports files, and reads only those that the ledger does not know as they are.

An import with nothing new should be quick, so this loads no reader and asks for no gateway until it needs them.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.formats.stamps import stamp_of
from gateway.importer.ledger import Entry, Ledger
from gateway.importer.outcome import Outcome
from gateway.importer.sources import Source
from persistence.errors import NotFound, SessionError

if TYPE_CHECKING:
    from gateway.remote import Remote


class Importer:
    """`connect` is called at most once. With `again`, it also imports transcripts whose sessions were deleted."""

    def __init__(self, connect: Callable[[], Awaitable["Remote"]], ledger: Ledger, *, again: bool = False) -> None:
        self.again = again
        self._connect, self._ledger = connect, ledger
        self._checked: set[Path] = set()
        self._connecting = asyncio.Lock()
        self._remote: Remote | None = None

    async def run(self, source: Source, on_read: Callable[[int], None] | None = None) -> AsyncGenerator[Outcome, None]:
        """The outcome of each conversation in a file. It may run for several files at once."""
        entries, is_unchanged = self._ledger.recall(source)
        if is_unchanged or source.path not in self._checked:
            current = [entry for old in entries if (entry := await self._if_current(old))]
        else:  # A database that is being watched changes all the time, and may hold thousands of conversations.
            current = entries
        if len(entries) > 1:
            self._checked.add(source.path)
        if is_unchanged and len(current) == len(entries):
            if current != entries:
                self._ledger.record(source, current, {}, whole=True)
            for entry in current:
                yield entry.outcome(source.path)
        else:
            async with aclosing(self._read(source, {entry.stamp: entry for entry in current}, on_read)) as outcomes:
                async for outcome in outcomes:
                    yield outcome

    async def _read(
        self, source: Source, known: dict[str, Entry], on_read: Callable[[int], None] | None
    ) -> AsyncGenerator[Outcome, None]:
        from gateway.formats.source_file import SourceFile
        from gateway.importer.files import import_file

        def recall(stamp: str) -> Outcome | None:
            return known[stamp].outcome(source.path) if stamp in known else None

        known.pop("", None)
        file, entries, is_whole = SourceFile(source.path, on_read), list[Entry](), True
        # A reading that goes on from a bookmark does not come to all of the side files.
        before = self._ledger.side_files_of(source)
        file.side_files = {side: stamp_of(side) for side in before}
        file.has_new_side_file = any(stamp and not before[side] for side, stamp in file.side_files.items())
        try:
            async for outcome, stamp in import_file(self._gateway, source, file, recall, again=self.again):
                if outcome.status == "failed" or outcome.running:
                    is_whole = False
                else:
                    entries.append(known.pop(stamp) if stamp in known else self._ledger.entry_for(outcome, stamp))
                yield outcome
        except BaseException:  # What is done need not be done again.
            self._ledger.record(source, [*entries, *known.values()], file.side_files, whole=False)
            raise
        self._ledger.record(source, entries, file.side_files, whole=is_whole)

    async def _if_current(self, entry: Entry) -> Entry | None:
        """The entry, unless its session has since been deleted, restored, repaired or rewritten."""
        if self.again and entry.status == "skipped":
            return None
        log_stamp = self._ledger.log_stamp(entry.session_id)
        if entry.session_id is None or (log_stamp is not None and log_stamp == entry.log_stamp):
            return entry
        try:
            peek = await (await self._gateway()).call("session.peek", sessionId=entry.session_id)
        except NotFound:
            peek = {"logId": "", "seq": -1}
        except SessionError:
            return None
        is_same_log = peek["logId"] == entry.log_id and peek["seq"] >= entry.seq
        return entry._replace(log_stamp=log_stamp) if is_same_log else None

    async def _gateway(self) -> "Remote":
        async with self._connecting:
            self._remote = self._remote or await self._connect()
        return self._remote
