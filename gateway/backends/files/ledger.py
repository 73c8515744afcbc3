"""An actor's hold on a log file."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import aclosing, suppress

from msgspec.structs import replace

from gateway.backends.files.parts import Parts
from gateway.sessions.commit import Commit
from gateway.sessions.ledger import Ledger
from persistence.errors import Damaged, StorageError, Unreadable
from persistence.log import START, Stamp
from persistence.schema.events import Event, encode_lines
from persistence.schema.header import Header, new_header
from persistence.schema.shapes import Object
from projections.catalog import Entry
from projections.folds import BUILT_IN_KEYS
from projections.listing import Fault, folded_listing
from projections.registry import Saved
from projections.sqlite.cache import Unavailable


class FileLedger(Ledger):
    def __init__(self, name: str, header: Header, parts: Parts) -> None:
        super().__init__(name, header, parts.services)
        self._parts, self._store, self._indexer = parts, parts.store, parts.indexer
        self.end = START

    @classmethod
    async def create(cls, name: str, header: Header, decide: Callable[[Commit], object], parts: Parts) -> "FileLedger":
        ledger = cls(name, header, parts)
        decide(commit := ledger.begin())
        lines = encode_lines(commit.events)
        ledger.end = await parts.services.meters.syncs.time(parts.store.create(name, header, [lines]))
        ledger.entry = Entry(name, folded_listing(header, commit.states, None), None, ledger.end.offset)
        ledger._go_live()
        parts.catalog.add(ledger.entry)
        ledger._publish(commit, lines)
        return ledger

    @classmethod
    async def attach(cls, entry: Entry, parts: Parts) -> "FileLedger":
        (stamp,) = await parts.store.locate([entry.name])
        refolded = False
        fault: Fault | None
        try:
            ledger = cls(entry.name, await parts.store.header(entry.name), parts)
        except Damaged as error:
            ledger = cls(entry.name, replace(new_header(entry.listing.id, 0), log_id=""), parts)
            ledger.entry, fault = entry, Fault(str(error))
        else:
            ledger.entry = entry
            fault = await ledger._recover(stamp)
            refolded = await ledger.fold_new_units()
        if stamp != entry.stamp:
            entry.indexed = None
        entry.stamp, entry.size, entry.end = stamp, stamp.size if stamp else entry.size, ledger.end
        ledger._go_live()
        parts.catalog.update(entry, folded_listing(ledger.header, ledger.states, fault))
        parts.services.changed(entry)  # A live session may be known to be blank where a cold one was not.
        if refolded or entry.indexed != ledger.seq:
            parts.indexer.touch(entry)
        return ledger

    async def append(self, commit: Commit, lines: bytes) -> bool:
        self.end = await self._services.meters.syncs.time(self._store.append(self.name, self.end, lines, commit.seq))
        self._publish(commit, lines)
        return True

    async def recall(self, message_ids: Iterable[str], *, ops: bool) -> None:
        # A retry is answered with no append, perhaps from a commit that could be neither synced nor rolled back.
        if ops:
            await self._store.secure(self.name)
        await super().recall(message_ids, ops=ops)

    async def refresh(self) -> bool:
        return False  # One process owns the folder.

    async def fold_new_units(self) -> bool:
        if (folded := await super().fold_new_units()) and self.entry.live:
            self._indexer.touch(self.entry)
        return folded

    async def detach(self) -> None:
        (stamp,) = await self._store.locate([self.name])
        if stamp and stamp.size == self.entry.size:
            self.entry.stamp = stamp
        self.let_go()

    def let_go(self) -> None:
        self.entry.live, self.entry.probed, self.entry.extra_states = False, None, None
        self._store.release(self.name)

    def _go_live(self) -> None:
        self.entry.live, self.entry.extra_states = True, self._extra_states

    def _extra_states(self) -> Saved:
        return self._registry.save(self.states, but=BUILT_IN_KEYS) if len(self.states) > len(BUILT_IN_KEYS) else {}

    def _publish(self, commit: Commit, lines: bytes) -> None:
        entry = self.entry
        self._advance(commit, entry.indexed)
        entry.size, entry.end = self.end.offset, self.end
        self._parts.catalog.update(entry, folded_listing(self.header, self.states, None))
        self._indexer.touch(entry)
        self._services.committed(entry, self.end, commit.events, lines)

    async def _recover(self, stamp: Stamp | None) -> Fault | None:
        checkpoint = None
        with suppress(Unavailable):
            async with self._indexer.cache.read() as reader:
                await reader.epoch()
                checkpoint = await reader.checkpoint(self.name)
        if checkpoint and checkpoint[0].identity == self.header.identity:
            progress = checkpoint[0]
            if (stamp and stamp == progress.stamp) or await self._store.continues(self.name, progress.position):
                self.end = progress.position
                self._resume(self.end.seq, checkpoint[1])
        if stamp and stamp.size == self.end.offset:
            return None
        try:
            async with aclosing(self._store.read_from(self.name, self.seq + 1, self.end)) as batches:
                async for batch in batches:
                    self._replay(batch.events)
                    self.end = batch.end or self.end
        except Unreadable as error:
            return Fault.of(error, self.header)
        return None

    async def _ask_index(
        self, message_ids: list[str], seq: int | None, *, ops: bool
    ) -> tuple[Collection[str], list[Object]] | None:
        with suppress(Unavailable):
            async with self._indexer.cache.read() as reader:
                session = await reader.session(self.name)
                if session and session.progress.identity == self.header.identity:
                    at = session.progress.position.seq
                    if (self._base if seq is None else seq) <= at <= self.seq:
                        held = await session.places(message_ids, at if seq is None else seq)
                        return held, await session.ops() if ops else []
        return None

    async def _events(self, seq: int) -> AsyncIterator[Event]:
        reached = await self._indexer.waypoint(self.entry, seq) if seq else START
        if self.end != START:
            async with aclosing(self._store.read_from(self.name, seq, reached, self.end.offset)) as batches:
                async for batch in batches:
                    for event in batch.events:
                        yield event
                    reached = batch.end or reached
        if reached.seq != self.seq:
            raise StorageError("the log was changed by another program")
