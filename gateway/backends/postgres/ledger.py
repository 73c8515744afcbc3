"""An actor's hold on a log in PostgreSQL. Other replicas may hold the same log; the head decides between them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection

from msgspec.structs import replace

from gateway.backends.postgres.entries import Entries, Row
from gateway.sessions.commit import Commit
from gateway.sessions.ledger import Ledger
from gateway.sessions.services import Services
from persistence.errors import Damaged, Gone
from persistence.frames import SLICE
from persistence.log import Position
from persistence.schema.events import Event, decode_event, encode_lines
from persistence.schema.header import Header
from persistence.schema.shapes import Object
from projections.listing import Listing, folded_listing
from projections.postgres.reader import Session
from projections.postgres.rows import Prepared
from projections.postgres.sessions import Head, Sessions

# A checkpoint holds the drafts, so saving one with each chunk would cost the square of a reply's length.
_CHECKPOINT_EVENTS = 256
_LOSSES_BEFORE_CLAIM = 3
_YIELD_SECONDS = 0.002


class PostgresLedger(Ledger):
    entry: Row

    def __init__(self, header: Header, sessions: Sessions, entries: Entries, services: Services) -> None:
        super().__init__(header.name, header, services)
        self._sessions, self._entries = sessions, entries
        self._saved = -1
        self._losses = 0

    async def create(self, decide: Callable[[Commit], object]) -> bool:
        decide(commit := self.begin())
        lines, listing = encode_lines(commit.events), folded_listing(self.header, commit.states, None)
        prepared = await prepare(commit.events, lines)
        made = await self._services.meters.syncs.time(
            self._sessions.create(self.header, "present", prepared, listing, self._registry.save(commit.states))
        )
        if made:
            self.entry = self._entries.hold(Head(made[0], self.name, commit.seq, made[1], listing))
            self.entry.live, self._saved = True, commit.seq
            self._advance(commit, commit.seq)
            self._services.changed(self.entry)
            self._entries.tell(self.entry.sid)
        return made is not None

    @classmethod
    async def attach(cls, name: str, sessions: Sessions, entries: Entries, services: Services) -> "Ledger | None":
        if not (found := await sessions.checkpoint(name)):
            return None
        head, header, seq, saved = found
        ledger = cls(header, sessions, entries, services)
        ledger.entry, ledger._saved = entries.hold(head), seq
        ledger._resume(seq, saved)
        try:
            await ledger._catch_up()
            await ledger.fold_new_units()
        except Gone:
            return await cls.attach(name, sessions, entries, services)
        ledger.entry.live = True
        return ledger

    async def append(self, commit: Commit, lines: bytes) -> bool:
        won = await self._try_append(commit, lines)
        self._losses = 0 if won else self._losses + 1
        # Catching up takes longer than appending, so without a claim a busy replica would win every time.
        if self._losses >= _LOSSES_BEFORE_CLAIM and not await self._sessions.claim(self.entry.sid):
            await asyncio.sleep(_YIELD_SECONDS)
        return won

    async def _try_append(self, commit: Commit, lines: bytes) -> bool:
        entry, listing = self.entry, folded_listing(self.header, commit.states, None)
        if entry.seq > self.seq:
            return False
        save = listing.activity is None or commit.seq - self._saved >= _CHECKPOINT_EVENTS
        states = self._registry.save(commit.states) if save else None
        shown = _shown(listing) != _shown(entry.listing)
        prepared = await prepare(commit.events, lines)
        size = await self._services.meters.syncs.time(
            self._sessions.append(entry.sid, "present", self.seq, prepared, listing, states, shown=shown)
        )
        if size is None:
            return False
        self._saved = commit.seq if save else self._saved
        self._advance(commit, commit.seq)
        self._services.committed(entry, Position(size, commit.seq, 0), commit.events, lines)
        self._entries.advance(entry, Head(entry.sid, self.name, commit.seq, size, listing))
        self._entries.tell(entry.sid)
        return True

    async def refresh(self) -> bool:
        await self._entries.refresh([self.entry])
        before = self.seq
        try:
            await self._catch_up()
        except Gone:
            self._entries.advance(self.entry, None)
        return self.entry.gone or self.seq > before

    async def detach(self) -> None:
        self.let_go()

    def let_go(self) -> None:
        self.entry.live = False

    async def _catch_up(self) -> None:
        if not self.entry.gone:
            async for events in read_log(self._sessions, self.entry.sid, self.seq, self.entry.seq):
                self._replay(events)

    async def _events(self, seq: int) -> AsyncIterator[Event]:
        async for events in read_log(self._sessions, self.entry.sid, seq - 1, self.seq):
            for event in events:
                yield event

    async def _ask_index(
        self, message_ids: list[str], seq: int | None, *, ops: bool
    ) -> tuple[Collection[str], list[Object]]:
        held: Collection[str] = ()
        if message_ids:
            async with self._sessions.db.connection() as db:
                held = await Session(db, self.entry.sid).places(message_ids, self.seq if seq is None else seq)
        return held, await self._sessions.ops(self.entry.sid, self.seq) if ops else []


async def prepare(events: list[Event], lines: bytes) -> Prepared:
    return Prepared(events, lines) if len(lines) < SLICE else await asyncio.to_thread(Prepared, events, lines)


async def read_log(sessions: Sessions, sid: int, after: int, through: int) -> AsyncIterator[list[Event]]:
    """The events after one seq and through another, a frame at a time."""
    while after < through:
        frames = await sessions.frames({sid: after}, SLICE, through - after)
        if not frames:
            if (head := (await sessions.heads([sid])).get(sid)) and head.seq >= through:
                raise Damaged(f"gap in seq: the log's events after {after} are missing")
            raise Gone("the session was deleted or replaced while it was being read")
        for frame in frames:
            events = [decode_event(line) for line in frame.text()[:-1].split(b"\n")]
            if events[0].seq > after + 1:
                raise Damaged(f"gap in seq: expected {after + 1}, found {events[0].seq}")
            yield [event for event in events if after < event.seq <= through]
            after = frame.last_seq


def _shown(listing: Listing) -> tuple[Listing, bool]:
    return replace(listing, activity=None, changed=0), listing.activity is None
