"""One consistent cut of a session, read a page at a time."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from gateway.caller import Caller
from gateway.core import Gateway
from gateway.rpc.session_methods import summary_of
from gateway.sessions.actor import Actor
from gateway.sessions.summary import Summary
from persistence.errors import Gone
from persistence.log import START
from persistence.schema.header import Header
from projections.catalog import Entry
from projections.folds.labels import LABELS
from projections.history import Item
from projections.paging import make_cursor

_PAGE = 1000


@dataclass
class Snapshot:
    gateway: Gateway
    entry: Entry
    header: Header
    summary: Summary
    title_is_set: bool
    seq: int
    damage: str | None  # Reading may find some, so look at it last.

    async def items(self) -> AsyncIterator[list[Item]]:
        """The history, oldest first."""
        cursor = make_cursor("newer", self.entry.name, self.header.identity, self.seq, 0) if self.seq >= 0 else None
        while cursor:
            page = await self.gateway.history.page(self.entry, _PAGE, cursor)
            if page.status != "preparing":
                if page.damage:
                    self.damage = page.damage.cause
                cursor = page.newer_cursor
                yield page.items

    async def events(self) -> AsyncIterator[list[bytes]]:
        after, near = -1, START
        while after < self.seq:
            page = await self.gateway.backend.read_events(self.entry, after, min(_PAGE, self.seq - after), near)
            after, near = after + len(page.lines), page.near
            yield page.lines
            if page.fault:
                self.damage = page.fault.cause
                return
            if not page.lines:
                raise Gone(f"the log of session {self.header.id!r} was cut short while it was being read")


async def take_snapshot(gateway: Gateway, caller: Caller, session_id: str) -> Snapshot:
    """Writes nothing to the log."""

    async def task(actor: Actor) -> Snapshot:
        entry, ledger = actor.require(), actor.readable()
        fault = entry.listing.fault
        if fault and (fault.total or not ledger.header.identity):
            raise fault.error()
        titled, cause = bool(LABELS.of(ledger.states).title), fault.cause if fault else None
        return Snapshot(gateway, entry, ledger.header, summary_of(actor), titled, ledger.seq, cause)

    snapshot: Snapshot = await gateway.live.post(session_id, task, caller.scope)
    return snapshot
