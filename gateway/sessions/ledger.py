"""What an actor knows of its session: a checkpoint, and the log after it. Never the transcript."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterable

from gateway.sessions.commit import Commit
from gateway.sessions.known_ids import KnownIds
from gateway.sessions.services import Services
from persistence.schema.events import Chunk, Edit, Event, written
from persistence.schema.header import Header
from persistence.schema.shapes import Object
from projections.catalog import Entry
from projections.registry import Saved, States
from projections.views import OPS_KEPT

_IDS_HELD = 10_000


class Ledger(ABC):
    """The actor's hold on its log. The index only saves time here: whenever it cannot answer, the log does."""

    entry: Entry

    def __init__(self, name: str, header: Header, services: Services) -> None:
        self.name, self.header = name, header
        self.seq = -1
        self.states: States = services.registry.initial()
        self.ids = KnownIds(cleared=-1)
        self.ops: dict[str, Object] = {}  # oldest first
        self._services, self._registry = services, services.registry
        self._ops_whole = True
        self._base = -1  # seq through which `ids` and `ops` may rely on the index
        self._trim_at = _IDS_HELD
        self._units = self._registry.units()  # those that `states` was folded with

    @abstractmethod
    async def append(self, commit: Commit, lines: bytes) -> bool:
        """Store a commit, advance to it and tell the listeners. False if another replica wrote first."""

    @abstractmethod
    async def refresh(self) -> bool:
        """Catch up with other replicas. True if there was anything new, or the entry is now gone."""

    @abstractmethod
    async def detach(self) -> None:
        """The orderly way to let go."""

    @abstractmethod
    def let_go(self) -> None: ...

    @abstractmethod
    def _events(self, seq: int) -> AsyncIterator[Event]:
        """The log from `seq` through `self.seq`."""

    @abstractmethod
    async def _ask_index(
        self, message_ids: list[str], seq: int | None, *, ops: bool
    ) -> tuple[Collection[str], list[Object]] | None:
        """Which ids were in the history at `seq`, or at any time from `_base` on; and, if asked, the last ops."""

    def begin(self) -> Commit:
        return Commit(self._registry, self.states, self.ids, self.seq, self._services.clock())

    async def fold_new_units(self) -> bool:
        """Fold the log through each unit that has no state yet. True if there was any."""
        units = self._registry.units()
        fresh = {key: unit.initial for key, unit in units.items() if self._units.get(key) is not unit}
        new = list(fresh)
        if new:
            async for event in self._events(0):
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
        if not (unknown or ops):
            return
        # These ids have not been touched since the base, so any later snapshot gives the same answer.
        if answer := await self._ask_index(unknown, None, ops=ops):
            if ops:
                recent, self.ops, self._ops_whole = self.ops, {}, True
                for op in (*answer[1], *recent.values()):
                    self.remember_op(op)
            self.ids.marks.update({id: (id in answer[0], self._base) for id in unknown})
            return
        # Nothing is replaced until the read has succeeded: the index may lack what is held now.
        ids = KnownIds(cleared=-1)
        logged: dict[str, Object] = {}
        async for event in self._events(0):
            ids.apply(event)
            _remember(logged, event.op or None)
        self.ids, self.ops, self._ops_whole = ids, logged, True

    async def ids_new_since(self, seq: int) -> list[str]:
        """The ids written or drafted after `seq` that were not in the history at `seq`."""
        ids: dict[str, None] = {}
        edited = False
        async for event in self._events(seq):
            ids.update((message.id, None) for message in written(event.data))
            if isinstance(event.data, Chunk):
                ids[event.data.message_id] = None
            edited = edited or isinstance(event.data, Edit)
        if not edited:  # Then the writer has already checked that each was new.
            return list(ids)
        if answer := await self._ask_index(list(ids), seq, ops=False):
            return [id for id in ids if id not in answer[0]]
        then = KnownIds(cleared=-1)
        async for event in self._events(0):
            if event.seq <= seq:
                then.apply(event)
        return [id for id in ids if not then.holds(id)]

    def _resume(self, seq: int, saved: Saved) -> None:
        """Start from a checkpoint."""
        self.seq = self._base = seq
        self.states = self._registry.restore(saved)
        self.ids, self._ops_whole = KnownIds(), False
        self._units = {key: unit for key, unit in self._units.items() if key in self.states}

    def _replay(self, events: Iterable[Event]) -> None:
        for event in events:
            self._registry.apply(self.states, event)
            self.ids.apply(event)
            self.remember_op(event.op or None)
            self.seq = event.seq

    def _advance(self, commit: Commit, indexed: int | None) -> None:
        self.seq, self.states = commit.seq, commit.states
        commit.ids.merge_down()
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
