"""A session's writer, which holds its state and stores its commits. An operation, such as a fork, is given one."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from gateway.monitoring.metrics import Metrics
from gateway.sessions.commit import Commit, KnownIds, TooManySteps, ids_edited
from gateway.sessions.deltas import as_stored, differ_for, may_be_stored_otherwise
from gateway.sessions.detacher import Detacher, may_have_attachments
from gateway.sessions.labels import with_meta
from gateway.sessions.state import SessionState
from gateway.sessions.summary import Summary, summarise
from gateway.sessions.turn_policy import TurnPolicy
from gateway.sessions.writes import Write, decide_group
from persistence.errors import Gone, InvalidParams, NotFound, Overloaded
from persistence.lanes import Lane
from persistence.names import scope_of_name
from persistence.schema.deltas import Differ
from persistence.schema.events import Event, encode_lines
from persistence.schema.header import VERSION, Header
from persistence.schema.shapes import now_ms
from persistence.schema.sizes import ALWAYS_FITS
from persistence.store import Log, LogStore, NewBatch, Position
from persistence.streams import in_batches
from projections.index import SessionIndex
from projections.listing import Fault, Listing, listing_from_states, turn_activity
from projections.registry import Registry

T = TypeVar("T")

_ATTEMPTS = 1000
_STEPS_ON_THE_LOOP = 3000  # This takes about 10 ms, and is more than a whole group of ordinary writes needs.
_LONG_DECISIONS = Lane(2, per_owner=1)


@dataclass(eq=False)
class Writer:
    """Its actor runs one request on it at a time, so nothing here needs a lock."""

    session_id: str
    name: str
    store: LogStore
    index: SessionIndex
    registry: Registry
    policy: TurnPolicy
    on_commit: Callable[[Log, NewBatch, Position], None]
    metrics: Metrics
    state: SessionState | None = field(default=None, init=False)  # None until loaded, or if there is no such session
    opened_or_written: bool = field(default=False, init=False)  # Until it is, an open counts as resuming the session.

    def readable(self) -> SessionState:
        if self.state is None:
            raise NotFound(f"no session {self.session_id!r}")
        return self.state

    def writable(self) -> SessionState:
        if fault := self.readable().fault:
            raise fault.error()
        return self.readable()

    async def summary(self) -> Summary:
        state = self.readable()
        return summarise(await with_meta(state.listing, state.log, self.index), self.policy)

    def note_fault(self, log: Log, fault: Fault) -> None:
        if self.state and self.state.log is log:
            self.state.fault = fault

    async def load(self) -> None:
        """Take hold of the log that now has this session's name, if there is one."""
        if self.state and self.state.log.gone:
            self.unload()
        while self.state is None and (log := await self.store.find(self.name, writing=True)):
            try:
                with suppress(Gone):  # Another log may have taken its name.
                    self.state = await SessionState.load(log, self.index, self.store.blobs, self.registry)
            finally:
                if self.state is None:
                    log.close()

    async def refresh(self) -> None:
        """Load the session, with whatever other replicas have written to it."""
        if self.state:
            await self.state.catch_up()
        await self.load()

    def unload(self) -> None:
        if self.state:
            self.state.close()
        self.state, self.opened_or_written = None, False

    async def create(self, header: Header, decide: Callable[[Commit], object]) -> bool:
        """Store a new log, with the first commit that `decide` makes. False if another replica made it first."""

        def begin() -> Commit:
            return Commit(self.registry, self.registry.initial(), KnownIds(cleared=-1), -1, now_ms())

        header = header.replace(version=VERSION)
        commit, _ = await self._decide(begin, decide)
        await _check_sizes(commit, lines := encode_lines(commit.events))
        listing = listing_from_states(header, commit.states)
        async with self._detacher() as detacher:
            batch = await as_stored(await detacher.detach(NewBatch(commit.events, lines)), None)
            await self.index.prepare(header, batch, listing, self.registry.initial(), commit.states)
            with self.metrics.sync_seconds.time():
                created = await self.store.create(header, batch)
        if created:
            self.state = SessionState(created[0], header, self.index, self.store.blobs, self.registry)
            self.opened_or_written = True
            self.state.advance(commit, created[1], listing)
        await self.load()
        return created is not None

    async def commit(self, write: Write) -> Any:
        (outcome,) = await self.commit_group([write])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def commit_group(self, writes: list[Write]) -> list[Any]:
        """Decide and store as many of the writes as make one frame. Returns a result or a refusal for each of those."""
        for _ in range(_ATTEMPTS):
            if self.state is None or self.state.log.gone:
                await self.load()
            state, self.opened_or_written = self.writable(), True
            ids, has_ops = list[str](), False
            for write in writes:
                ids += write.ids
                has_ops = has_ops or write.op is not None
            await state.look_up(ids, ops=has_ops)
            over = bool((turn := turn_activity(state.states)) and self.policy.is_over(turn))
            decide = partial(decide_group, writes=writes, stored_ops=state.ops, turn_is_over=over)
            group, (lines, outcomes) = await self._decide(state.begin, decide)
            if unknown := state.ids.unknown(ids_edited(group.events)):
                await state.look_up(unknown, ops=False)  # The count of messages depends on the answer.
                continue
            try:
                await _check_sizes(group, lines)
            except InvalidParams as refusal:
                # A write this large is the last of its group, and the only one that added events.
                return [*outcomes[:-1], refusal]
            if group.events and await self._append(state, group, lines):
                return outcomes
            # With nothing to append, the answers stand only if no other replica has written since we last looked.
            if not await state.catch_up() and not group.events:
                if has_ops:  # A retry may be answered from a commit that was neither made durable nor rolled back.
                    await state.log.sync()
                return outcomes
        raise Overloaded(f"other replicas keep writing to session {self.session_id!r} first; try again shortly")

    @asynccontextmanager
    async def stage(self, header: Header, commits: AsyncIterable[Event | Sequence[Event]]) -> AsyncIterator[Log]:
        """Write a whole log that nobody can find yet. Publish it, or put it in the trash, inside the block."""
        header = header.replace(version=VERSION)
        differ = Differ()
        async with self._detacher() as detacher:
            batches = (
                await as_stored(await detacher.detach(batch), differ, join_chunks=True)
                async for batch in in_batches(commits, join_chunks=True)
            )
            async with self.store.stage(header, self.index.prepare_all(header, batches)) as staged:
                yield staged

    async def publish(self, staged: Log, replacing: Position | None = None) -> None:
        """Make a staged log this session's. If it has one already, `replacing` is where that one ends."""
        await self.store.publish(staged, replacing and (self.readable().log, replacing))
        await self.load()

    def _detacher(self) -> Detacher:
        return Detacher(self.store.blobs, self.name)

    async def _decide(self, begin: Callable[[], Commit], decide: Callable[[Commit], T]) -> tuple[Commit, T]:
        """Deciding changes nothing but its commit. So one that proves long is dropped, and done again in a thread."""
        commit = begin()
        commit.steps_left = _STEPS_ON_THE_LOOP
        if not ((turn := commit.turn.open) and turn.size > _STEPS_ON_THE_LOOP):  # Any event may settle its backlog.
            try:
                return commit, decide(commit)
            except TooManySteps:
                pass
        async with _LONG_DECISIONS.slot(scope_of_name(self.name)):
            return (commit := begin()), await asyncio.to_thread(decide, commit)

    async def _append(self, state: SessionState, commit: Commit, lines: bytes) -> bool:
        """False if another replica wrote first. Nobody is told of the commit until it is durable."""
        listing, batch = listing_from_states(state.header, commit.states), NewBatch(commit.events, lines)
        if may_have_attachments(lines) or may_be_stored_otherwise(batch):
            async with self._detacher() as detacher:
                batch = await detacher.detach(batch)
                stored = await as_stored(batch, await differ_for(batch, state.log, self.index))
                end = await self._store(state, stored, listing, commit)
        else:
            end = await self._store(state, batch, listing, commit)
        if end:
            self.on_commit(state.log, batch, end)
            state.advance(commit, end, listing)
        return end is not None

    async def _store(self, state: SessionState, batch: NewBatch, listing: Listing, commit: Commit) -> Position | None:
        await self.index.prepare(state.log, batch, listing, state.states, commit.states)
        with self.metrics.sync_seconds.time():
            return await state.log.append(state.end, batch)


async def _check_sizes(commit: Commit, lines: bytes) -> None:
    if len(lines) > ALWAYS_FITS:
        await asyncio.to_thread(commit.check_sizes, lines)
