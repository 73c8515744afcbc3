"""A whole session as of one seq, read a page at a time, for exports."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from gateway.sessions.attachments import Attachments
from gateway.sessions.event_pages import read_events
from gateway.sessions.reads import PagesWithAttachments
from gateway.sessions.summary import Summary
from gateway.sessions.writer import Writer
from persistence.errors import Gone
from persistence.schema.gaps import Gap
from persistence.schema.header import Header
from persistence.store import START, Log
from projections.history import History, Item, first_page_cursor
from projections.index import SessionIndex

_PAGE = 1000


@dataclass
class Snapshot:
    index: SessionIndex
    log: Log
    attachments: Attachments
    header: Header
    summary: Summary
    title_is_set: bool
    seq: int
    damage: str | None  # Reading may come upon damage, so look at this last.
    gap_at_end: Gap | None = None  # This too is known only once the items have been read.

    async def items(self, *, marks: bool = False) -> AsyncIterator[list[Item]]:
        """The history, oldest first."""
        cursor = first_page_cursor(self.log.name, self.header.identity, self.seq) if self.seq >= 0 else None
        history = History(PagesWithAttachments(self.index, self.attachments), marks=marks)
        while cursor:
            page = await history.page(self.log, _PAGE, cursor)
            if page.status != "preparing":
                if page.damage:
                    self.damage = page.damage.cause
                cursor, self.gap_at_end = page.newer_cursor, page.gap_at_end or None
                yield page.items

    async def events(self) -> AsyncIterator[list[bytes]]:
        after, near = -1, START
        while after < self.seq:
            page = await read_events(self.index, self.log, self.attachments, after, min(_PAGE, self.seq - after), near)
            after, near = after + len(page.lines), page.near
            yield page.lines
            if page.fault:
                self.damage = page.fault.cause
                return
            if not page.lines:
                raise Gone(f"the log of session {self.header.id!r} was cut short while it was being read")


async def take_snapshot(writer: Writer) -> Snapshot:
    state = writer.readable()
    if state.fault and (state.fault.newer_format or not state.header.identity):
        raise state.fault.error()
    titled, damage = bool(state.listing.set_title), state.fault.cause if state.fault else None
    attachments, summary = Attachments(writer.store.blobs, state.log), await writer.summary()
    return Snapshot(writer.index, state.log, attachments, state.header, summary, titled, state.seq, damage)
