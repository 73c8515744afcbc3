"""Searching one log for the text, and then giving its events without it. Both go a frame at a time, in a thread."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing

from gateway.sessions.redaction.attachments import Attachments
from gateway.sessions.redaction.drafts import Drafts
from gateway.sessions.redaction.redactor import Redactor
from gateway.sessions.redaction.target import Target
from persistence.errors import Unreadable
from persistence.schema.attachments import digests_in
from persistence.schema.events import Event
from persistence.schema.header import Header
from persistence.store import START, Log, NewBatch
from persistence.streams import commits_of, in_batches


class Scan:
    """What one log holds of the text."""

    def __init__(self, target: Target, attachments: Attachments) -> None:
        self.replacements = 0
        self.in_binary = False
        self.digests: set[str] = set()  # of the attachments that it names
        self.end = START
        self.is_torn = False  # It ends in a write that never finished, which cannot be searched.
        self.fault: Unreadable | None = None
        self._target, self._attachments, self._drafts = target, attachments, Drafts(target)
        self._in_lines = False

    @property
    def holds(self) -> bool:
        return self._in_lines or bool(self._drafts.cuts)

    async def read(self, log: Log) -> None:
        async def commits() -> AsyncIterator[list[Event]]:
            async with aclosing(log.read()) as batches:
                async for batch in batches:
                    self.end = batch.end or self.end
                    yield batch.events

        size = log.size
        try:
            await self.search(await log.header(), commits())
            self.is_torn = 0 < self.end.offset < min(size, log.size)
        except Unreadable as fault:
            self.fault = fault

    async def search(self, header: Header | None, runs: AsyncIterable[Sequence[Event]]) -> None:
        redactor = self._redactor(header)
        if header:
            _redacted_header(header, redactor)
        async for batch in in_batches(runs):
            await self._attachments.examine(digests := digests_in(batch.lines))
            self.digests |= digests
            await asyncio.to_thread(self._search, batch, redactor)
        await asyncio.to_thread(self._drafts.finish)
        self._in_lines = redactor.replacements > 0
        self.in_binary = redactor.in_binary or not self.digests.isdisjoint(self._attachments.binary)

    def new_header(self, header: Header) -> Header:
        redactor = self._redactor(header)
        header = _redacted_header(header, redactor)
        self.replacements += redactor.replacements
        return header

    async def new_commits(self, log: Log, after: int = -1) -> AsyncIterator[list[Event]]:
        """The events after a seq, redacted. `end` moves on if the log has grown since it was searched."""

        def redact(events: list[Event]) -> list[Event]:
            return [redactor.event(event, cuts.get(event.seq)) for event in events]

        redactor, cuts = self._redactor(await log.header()), self._drafts.cuts
        async for batch in in_batches(commits_of(log.read(after))):
            yield await asyncio.to_thread(redact, batch.events)
            self.end = self.end._replace(seq=batch.events[-1].seq)
        self.replacements += redactor.replacements

    def _redactor(self, header: Header | None) -> Redactor:
        return Redactor(self._target, self._attachments.copies, header.id if header else "")

    def _search(self, batch: NewBatch, redactor: Redactor) -> None:
        for event in batch.events:
            self._drafts.add(event)
        if not redactor.may_change(batch.lines):
            return
        for event in batch.events:
            redactor.event(event)


def _redacted_header(header: Header, redactor: Redactor) -> Header:
    """The new `logId` tells followers and cursors that the events are not those that they know."""
    new = header.for_new_log(cwd=redactor.value(header.cwd))
    new.unknown_fields.clear()
    new.unknown_fields.update(redactor.value(header.unknown_fields))
    return new
