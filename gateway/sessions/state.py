"""What an actor knows of its session. It is never the transcript, or a first write would cost the whole session."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from typing import Self

from gateway.sessions.attachments import Attachments
from gateway.sessions.commit import Commit, KnownIds, ids_edited
from persistence.blobs import BlobStore
from persistence.errors import Damaged, Gone, StorageError, Unreadable
from persistence.names import id_of
from persistence.schema.events import Chunk, Edit, Event, messages_written
from persistence.schema.header import VERSION, Header
from persistence.schema.shapes import Object, now_ms
from persistence.store import START, Batch, Log, Position
from persistence.streams import events_of
from projections.folds import BUILT_IN_KEYS
from projections.folds.history_counts import fold_event
from projections.history_rows import OPS_KEPT
from projections.index import SessionIndex
from projections.listing import Fault, Listing, is_blank, listing_from_states, never_blank
from projections.registry import Registry, States

_IDS_HELD = 10_000


class SessionState:
    """The result of folding a log as far as `end`. The index only saves time: if it cannot answer, the log does."""

    def __init__(self, log: Log, header: Header, index: SessionIndex, blobs: BlobStore, registry: Registry) -> None:
        self.log, self.header = log, header
        self.end = START
        self.fault: Fault | None = None
        self.states: States = registry.initial()
        self.ids = KnownIds(cleared=-1)
        self.ops: dict[str, Object] = {}  # by opId, oldest first
        self._index, self._registry, self._attachments = index, registry, Attachments(blobs, log)
        self._units = registry.units()  # those that `states` was folded with
        self._has_all_ops = True
        self._base = -1  # The ids and ops of events through this seq may be left to the index.
        self._trim_at = _IDS_HELD

    @classmethod
    async def load(cls, log: Log, index: SessionIndex, blobs: BlobStore, registry: Registry) -> Self:
        """Start from the index's checkpoint if there is a usable one, and fold only the events after it."""
        try:
            state = cls(log, await log.header(), index, blobs, registry)
        except Damaged as error:
            header = Header(type="session", version=VERSION, id=id_of(log.name) or log.name, created_at=0, log_id="")
            state = cls(log, header, index, blobs, registry)
            state.fault = Fault.of(error)
        else:
            checkpoint = await index.checkpoint(log, state.header)
            if checkpoint and (states := registry.restore(checkpoint.states)).keys() == state.states.keys():
                state.end, state.states, state._base = checkpoint.position, states, checkpoint.position.seq
                state.ids, state._has_all_ops = KnownIds(), False
            await state._fold_rest()
            listed = await index.listing(log.name) if is_blank(state.states) else None
            if listed and listed.blank is False and listed.identity == state.header.log_id:
                never_blank(state.states)
        state._update_index(state.listing)
        return state

    @property
    def seq(self) -> int:
        return self.end.seq

    @property
    def listing(self) -> Listing:
        return listing_from_states(self.header, self.states, self.fault)

    def close(self) -> None:
        self._index.release(self.log)
        self.log.close()

    def begin(self) -> Commit:
        return Commit(self._registry, self.states, self.ids, self.seq, now_ms())

    def advance(self, commit: Commit, end: Position, listing: Listing) -> None:
        """Move on to a commit that has been stored."""
        self.end, self.states = end, commit.states
        commit.ids.merge_into(self.ids)
        for event in commit.events:
            if event.op:
                _remember(self.ops, event.op)
        self._update_index(listing)

    async def catch_up(self) -> bool:
        """Fold what other replicas have written. True if there was anything, or if the log is gone."""
        before = self.seq
        await self.log.refresh()
        if not (self.log.gone or self.fault or self.log.seq in (None, self.seq)):
            with suppress(Gone):
                await self._fold_rest()
                self._update_index(self.listing)
        return self.log.gone or self.seq > before

    async def fold_new_projections(self) -> None:
        """Fold the log through each projection that was registered after this session was loaded."""
        units = self._registry.units()
        fresh = {key: unit.initial for key, unit in units.items() if self._units.get(key) is not unit}
        if new := list(fresh):
            async for event in self.events():
                self._registry.apply(fresh, await self._attachments.in_event(event))
            self.states = {key: state for key, state in self.states.items() if key not in new} | fresh
            self._update_index(self.listing)
        self._units = units

    async def look_up(self, message_ids: Iterable[str], *, ops: bool) -> None:
        """Make sure that `ids` can answer for these ids and, if asked, that `ops` is complete."""
        unknown = self.ids.unknown(message_ids)
        ops = ops and not self._has_all_ops
        if not (unknown or ops):
            return
        if answer := await self._index.look_up(self.log, self._base, unknown, ops=ops):
            held, earlier_ops = answer
            self.ids.marks.update({id: (id in held, self._base) for id in unknown})
            if ops:
                recent, self.ops, self._has_all_ops = self.ops, {}, True
                for op in (*earlier_ops, *recent.values()):
                    _remember(self.ops, op)
            return
        # Nothing is replaced until the whole read has succeeded, because the index may lack what we hold now.
        ids, logged = KnownIds(cleared=-1), dict[str, Object]()
        async for event in self.events():
            ids.apply(event)
            _remember(logged, event.op or None)
        # We may be part way through folding a commit that is read in several batches.
        ids.marks |= {id: mark for id, mark in self.ids.marks.items() if mark[1] > self.seq}
        self.ids, self.ops, self._has_all_ops = ids, logged, True

    async def ids_new_since(self, seq: int) -> list[str]:
        """The ids written or drafted after `seq` that were not in the history at `seq`."""
        ids: dict[str, None] = {}
        edited = False
        async for event in self.events(after=seq):
            ids.update((message.id, None) for message in messages_written(event.data))
            if isinstance(event.data, Chunk):
                ids[event.data.message_id] = None
            edited = edited or isinstance(event.data, Edit)
        if not edited:  # Only an edit can reuse an id, so each of these was new.
            return list(ids)
        if answer := await self._index.look_up(self.log, seq, list(ids), ops=False):
            return [id for id in ids if id not in answer[0]]
        then = KnownIds(cleared=-1)
        async for event in self.events():
            if event.seq <= seq:
                then.apply(event)
        return [id for id in ids if not then.holds(id)]

    def events(self, after: int = -1) -> AsyncGenerator[Event, None]:
        return events_of(self.batches(after))

    async def batches(self, after: int = -1) -> AsyncGenerator[Batch, None]:
        """The log after one seq and as far as `end`, even if another replica has added to it since."""
        if after < self.seq:
            near = await self._index.position_before(self.log, after + 1)
            async with aclosing(self.log.read(after, near)) as batches:
                async for batch in batches:
                    yield batch
                    if batch.end and batch.end.seq >= self.seq:
                        return
            raise StorageError("the log was changed by another program")

    async def _fold_rest(self) -> None:
        self.states = dict(self.states)  # The index may still hold the old ones.
        # An application's projections must see an event as it was sent. Ours look at no URL, so they read no blob.
        as_sent = not self.states.keys() <= BUILT_IN_KEYS
        try:
            async with aclosing(self.log.read(self.seq, self.end)) as batches:
                async for batch in batches:
                    await self.look_up(ids_edited(batch.events), ops=False)
                    for event in batch.events:
                        sent = await self._attachments.in_event(event) if as_sent else event
                        fold_event(self._registry, self.states, sent, self.ids.apply(event))
                        _remember(self.ops, event.op or None)
                    self.end = batch.end or self.end
        except Unreadable as error:
            self.fault = Fault.of(error)

    def _update_index(self, listing: Listing) -> None:
        indexed = self._index.update(self.log, self.end, listing, self.states)
        if len(self.ids.marks) > self._trim_at and indexed is not None:
            if indexed >= self._base and self.ids.forget_through(indexed):
                self._base = indexed
            self._trim_at = len(self.ids.marks) + _IDS_HELD


def _remember(ops: dict[str, Object], op: Object | None) -> None:
    if op and isinstance(op_id := op.get("id"), str):
        ops.pop(op_id, None)
        ops[op_id] = op
        if len(ops) > OPS_KEPT:
            del ops[next(iter(ops))]
