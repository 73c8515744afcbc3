"""What an actor knows of its session: a checkpoint, and the log after it. Never the transcript."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from typing import TypeVar

from gateway.sessions.known_ids import KnownIds
from persistence.errors import StorageError, Unreadable
from persistence.events import Chunk, Edit, Event, written
from persistence.header import Header
from persistence.log import START, LogStore, Position, Stamp
from persistence.shapes import Object
from projections.indexer import Indexer
from projections.listing import Fault
from projections.registry import Registry, States
from projections.sqlite.cache import Unavailable
from projections.sqlite.layout import OPS_KEPT
from projections.sqlite.reader import Indexed, Reader

T = TypeVar("T")

_IDS_HELD = 10_000


class Ledger:
    """The index only saves time here: whenever it cannot answer at once, the log does."""

    def __init__(self, name: str, header: Header, store: LogStore, indexer: Indexer, registry: Registry) -> None:
        self.name, self.header = name, header
        self._store, self._indexer, self._registry = store, indexer, registry
        self.end = START
        self.states: States = registry.initial()
        self.fault: Fault | None = None
        self.ids = KnownIds(cleared=-1)
        self.ops: dict[str, Object] = {}  # oldest first
        self._ops_whole = True
        self._base = -1  # seq through which `ids` and `ops` may rely on the index
        self._trim_at = _IDS_HELD
        self._units = registry.units()  # those that `states` was folded with

    async def recover(self, stamp: Stamp | None) -> None:
        checkpoint = None
        with suppress(Unavailable):
            async with self._indexer.cache.read() as reader:
                await reader.epoch()
                checkpoint = await reader.checkpoint(self.name)
        if checkpoint and checkpoint[0].identity == self.header.identity:
            progress, states = checkpoint[0], self._registry.restore(checkpoint[1])
            if (stamp and stamp == progress.stamp) or await self._store.continues(self.name, progress.position):
                self.end, self.states, self._base = progress.position, states, progress.position.seq
                self.ids, self._ops_whole = KnownIds(), False
                self._units = {key: unit for key, unit in self._units.items() if key in states}
        if stamp and stamp.size == self.end.offset and stamp.size:
            return
        try:
            async with aclosing(self._store.read_from(self.name, self.end.seq + 1, self.end)) as batches:
                async for batch in batches:
                    for event in batch.events:
                        self._registry.apply(self.states, event)
                        self.ids.apply(event)
                        self.remember_op(event.op or None)
                    self.end = batch.end or self.end
        except Unreadable as error:
            self.fault = Fault.of(error, self.header)

    async def fold_new_units(self) -> bool:
        """Fold the log through each unit that has no state yet. True if there was any."""
        units = self._registry.units()
        fresh = {key: unit.initial for key, unit in units.items() if self._units.get(key) is not unit}
        new = list(fresh)
        if new:
            async for event in self._events(0, START):
                self._registry.apply(fresh, event)
            self.states = {key: state for key, state in self.states.items() if key not in new} | fresh
        self._units = units
        return bool(new)

    def remember_op(self, op: Object | None) -> None:
        _remember(self.ops, op)

    async def recall(self, message_ids: Iterable[str], *, ops: bool) -> None:
        """Make `ids` able to answer for these ids and, if asked, `ops` whole."""
        unknown = self.ids.unknown(message_ids)
        ops = ops and not self._ops_whole

        async def look(reader: Reader, session: Indexed) -> bool:
            # These ids have not been touched since the base, so any later snapshot gives the same answer.
            held = await reader.places(session, unknown, session.progress.position.seq)
            if ops:
                stored, recent = await reader.ops(session), self.ops
                self.ops, self._ops_whole = {}, True
                for op in (*stored, *recent.values()):
                    self.remember_op(op)
            self.ids.marks.update({id: (id in held, self._base) for id in unknown})
            return True

        if (unknown or ops) and not await self._ask_index(self._base, look):
            # Nothing is replaced until the read has succeeded: the index may lack what is held now.
            ids = KnownIds(cleared=-1)
            logged: dict[str, Object] = {}
            async for event in self._events(0, START):
                ids.apply(event)
                _remember(logged, event.op or None)
            self.ids, self.ops, self._ops_whole = ids, logged, True

    def trim(self, indexed: int | None) -> None:
        if len(self.ids.marks) > self._trim_at and indexed is not None:
            if indexed >= self._base and self.ids.forget_through(indexed):
                self._base = indexed
            self._trim_at = len(self.ids.marks) + _IDS_HELD

    async def ids_new_since(self, seq: int, near: Position) -> list[str]:
        """The ids written or drafted after `seq` that were not in the history at `seq`."""
        ids: dict[str, None] = {}
        edited = False
        async for event in self._events(seq, near):
            ids.update((message.id, None) for message in written(event.data))
            if isinstance(event.data, Chunk):
                ids[event.data.message_id] = None
            edited = edited or isinstance(event.data, Edit)
        if not edited:  # Then the writer has already checked that each was new.
            return list(ids)
        held = await self._ask_index(seq, lambda reader, session: reader.places(session, list(ids), seq))
        if held is not None:
            return [id for id in ids if id not in held]
        then = KnownIds(cleared=-1)
        async for event in self._events(0, START):
            if event.seq <= seq:
                then.apply(event)
        return [id for id in ids if not then.holds(id)]

    async def _ask_index(self, through: int, look: Callable[[Reader, Indexed], Awaitable[T]]) -> T | None:
        with suppress(Unavailable):
            async with self._indexer.cache.read() as reader:
                session = await reader.session(self.name)
                ours = session and session.progress.identity == self.header.identity
                if session and ours and through <= session.progress.position.seq <= self.end.seq:
                    return await look(reader, session)
        return None

    async def _events(self, seq: int, near: Position) -> AsyncIterator[Event]:
        reached = near
        if self.end != START:
            async with aclosing(self._store.read_from(self.name, seq, near, self.end.offset)) as batches:
                async for batch in batches:
                    for event in batch.events:
                        yield event
                    reached = batch.end or reached
        if reached.seq != self.end.seq:
            raise StorageError("the log was changed by another program")


def _remember(ops: dict[str, Object], op: Object | None) -> None:
    if op and isinstance(op_id := op.get("id"), str):
        ops.pop(op_id, None)
        ops[op_id] = op
        if len(ops) > OPS_KEPT:
            del ops[next(iter(ops))]
