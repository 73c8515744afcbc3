"""A session's only writer."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from gateway.fiber import Fiber
from gateway.sessions.commit import Commit
from gateway.sessions.ledger import Ledger
from gateway.sessions.services import Services
from persistence.errors import Conflict, Damaged, NotFound, Overloaded, SessionError, StorageError
from persistence.events import Event, encode_lines
from persistence.header import Header
from persistence.log import Position
from persistence.shapes import Object
from projections.catalog import Entry
from projections.listing import Fault, Listing, bare_listing, folded_listing, stale_listing
from projections.units.history_marks import HISTORY_MARKS

_GROUP_WRITES = 256
_GROUP_BYTES = 2**20


class Op(NamedTuple):
    id: str
    digest: str  # of the request, to tell a retry from another use of the id


@dataclass(slots=True)
class Write:
    """A request to change a session. `decide` adds events to the commit, and returns the caller's result."""

    decide: Callable[[Commit], Any]
    ids: Sequence[str] = ()  # message ids that `decide` will need to know are free
    op: Op | None = None
    base_seq: int | None = None


# Runs with the session to itself, between groups of writes.
Task = Callable[["Actor"], Awaitable[Any]]
_Letter = tuple[Write | Task, "asyncio.Future[Any]"]


class Actor:
    """Takes letters in order. Writes that queued meanwhile share one sync, and state advances only after it.

    Cancelling a letter's future cancels nothing else.
    """

    def __init__(self, session_id: str, name: str, services: Services, capacity: int) -> None:
        self.session_id, self.name, self.services = session_id, name, services
        self.fiber = Fiber(f"session {name}")
        self.entry: Entry | None = None
        self.ledger: Ledger | None = None  # None until attached, and for a log with no readable header
        self.used = False  # opened or written, as opposed to only looked at
        self.active_at = time.monotonic()
        self._capacity = capacity
        self._mailbox: deque[_Letter] = deque()
        self._full = False
        self._retiring = False
        self._sleep: asyncio.Future[None] | None = None

    @property
    def idle(self) -> bool:
        return self._sleep is not None and not self._mailbox

    def post(self, letter: Write | Task) -> asyncio.Future[Any]:
        # Once full it stays shut until empty, so that no write overtakes one that was refused.
        self._full = len(self._mailbox) >= self._capacity or (self._full and bool(self._mailbox))
        if self._full:
            raise Overloaded(f"session {self.session_id!r} has too many calls waiting; try again shortly")
        reply = asyncio.get_running_loop().create_future()
        self._mailbox.append((letter, reply))
        self._wake()
        return reply

    def retire(self) -> None:
        """Stop once the mailbox is empty."""
        self._retiring = True
        self._wake()

    async def run(self) -> None:
        """Returns with no await since the mailbox was last seen empty, so the owner can let go without a race."""
        letters: list[_Letter] = []
        try:
            while True:
                while self._mailbox:
                    letters = self._take()
                    await self._handle(letters)
                self.active_at = time.monotonic()
                if self._retiring or self.entry is None:
                    await self.detach()
                    if not self._mailbox:
                        return
                else:
                    self._sleep = asyncio.get_running_loop().create_future()
                    await self._sleep
        finally:
            for _, reply in (*letters, *self._mailbox):
                _answer(reply, SessionError("the session's actor stopped unexpectedly; try again"))
            self._let_go()

    def require(self) -> Entry:
        if self.entry is None:
            raise NotFound(f"no session {self.session_id!r}")
        return self.entry

    def writable(self) -> Ledger:
        fault = self.require().listing.fault
        if fault or self.ledger is None:
            raise (fault or Fault("the header is unreadable")).error()
        return self.ledger

    async def create(self, header: Header, decide: Callable[[Commit], object]) -> None:
        """Publish a new log with its first commit, if `decide` makes one."""
        services = self.services
        ledger = Ledger(self.name, header, services.store, services.indexer, services.registry)
        commit = Commit(services.registry, ledger.states, ledger.ids, -1, services.clock())
        decide(commit)
        lines = encode_lines(commit.events)
        ledger.end = await services.store.create(self.name, header, [lines])
        ledger.states = commit.states
        commit.ids.merge_down()
        self.ledger = ledger
        self.entry = entry = Entry(self.name, folded_listing(header, ledger.states, None), None, ledger.end.offset)
        entry.live = self.used = True
        services.catalog.add(entry)
        self._publish(ledger.end, commit.events, lines)

    async def commit(self, write: Write) -> Any:
        """For a task: make one write now."""
        (outcome,) = await self._commit_group([write])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def attach(self) -> None:
        """Come back from the log, if there is one."""
        services = self.services
        entry = services.catalog.get(self.name)
        if self.entry or entry is None:
            return
        (stamp,) = await services.store.locate([self.name])
        ledger, size = None, stamp.size if stamp else entry.size
        try:
            header = await services.store.header(self.name)
            ledger = Ledger(self.name, header, services.store, services.indexer, services.registry)
            await ledger.recover(stamp)
            refolded = await ledger.fold_new_units()
            listing = folded_listing(header, ledger.states, ledger.fault)
        except NotFound:
            services.indexer.remove(entry)
            return
        except Damaged as error:
            refolded, fault = False, Fault(str(error))
            listing = bare_listing(ledger.header) if ledger else Listing(entry.listing.id)
            ledger, listing = None, replace(listing, blank=False, fault=fault)
        if stamp != entry.stamp:
            entry.indexed = None
        self.entry, self.ledger = entry, ledger
        entry.live, entry.stamp, entry.size, entry.end = True, stamp, size, ledger.end if ledger else None
        services.catalog.update(entry, listing)
        services.catalog.announce(entry)  # A live session may be known to be blank where a cold one was not.
        if refolded or ledger is None or entry.indexed != ledger.end.seq:
            services.indexer.touch(entry)

    async def reload(self) -> None:
        """For a task that has replaced, removed or put in place the log's file: start again from what is there."""
        services, old = self.services, self.services.catalog.get(self.name)
        self._let_go()
        (stamp,) = await services.store.locate([self.name])
        if old:
            services.indexer.remove(old)
        if stamp:
            listing = stale_listing(old.listing) if old else Listing(self.session_id)
            services.catalog.add(entry := Entry(self.name, listing, stamp, stamp.size))
            services.indexer.touch(entry)
            await self.attach()

    async def detach(self) -> None:
        """Leave the session cold. The next letter attaches it again."""
        if entry := self.entry:
            (stamp,) = await self.services.store.locate([self.name])
            if stamp and stamp.size == entry.size:
                entry.stamp = stamp
        self._let_go()

    def _let_go(self) -> None:
        if self.entry:
            self.entry.live, self.entry.probed = False, None
        self.entry, self.ledger, self.used = None, None, False
        self.services.store.release(self.name)

    def _wake(self) -> None:
        sleep, self._sleep = self._sleep, None
        if sleep and not sleep.done():
            sleep.set_result(None)

    def _take(self) -> list[_Letter]:
        letters = [self._mailbox.popleft()]
        if isinstance(letters[0][0], Write):
            while self._mailbox and isinstance(self._mailbox[0][0], Write) and len(letters) < _GROUP_WRITES:
                letters.append(self._mailbox.popleft())
        return letters

    async def _handle(self, letters: list[_Letter]) -> None:
        first = letters[0][0]
        try:
            if self.entry is None:
                await self.attach()
            if isinstance(first, Write):
                outcomes = await self._commit_group([letter for letter, _ in letters if isinstance(letter, Write)])
                self._mailbox.extendleft(reversed(letters[len(outcomes) :]))
            else:
                outcomes = [await first(self)]
        except SessionError as error:
            if isinstance(error, StorageError):
                # What was sent behind a failed write may build on it, so it must not be stored without it.
                letters += self._mailbox
                self._mailbox.clear()
            outcomes = [error] * len(letters)
        for (_, reply), outcome in zip(letters, outcomes, strict=False):
            _answer(reply, outcome)

    async def _commit_group(self, writes: list[Write]) -> list[Any]:
        """Decide and store as many of the writes as make one frame. Returns a result or a refusal for each."""
        ledger, services = self.writable(), self.services
        self.used = True
        await ledger.recall((id for write in writes for id in write.ids), ops=any(write.op for write in writes))
        now = services.clock()
        group = Commit(services.registry, ledger.states, ledger.ids, ledger.end.seq, now)
        group.close_if_over(services.policy)
        lines = [encode_lines(group.events)]
        ops: dict[str, Object] = {}
        outcomes: list[Any] = []
        size = 0
        for write in writes:
            commit = Commit(services.registry, group.states, group.ids, group.seq, now)
            try:
                outcomes.append(_decide(write, commit, ops, ledger))
            except SessionError as refusal:
                outcomes.append(refusal)
                continue
            lines.append(encode_lines(commit.events))
            commit.ids.merge_down()
            group.states, group.seq = commit.states, commit.seq
            group.events += commit.events
            if (size := size + len(lines[-1])) > _GROUP_BYTES:
                break
        if group.events:
            text = b"".join(lines)
            ledger.end = await services.store.append(self.name, ledger.end, text, group.seq)
            ledger.states = group.states
            group.ids.merge_down()
            self._publish(ledger.end, group.events, text)
        for op in ops.values():
            ledger.remember_op(op)
        return outcomes

    def _publish(self, end: Position, events: list[Event], lines: bytes) -> None:
        entry, ledger, services = self.require(), self.ledger, self.services
        assert ledger is not None
        entry.size, entry.end = end.offset, end
        services.catalog.update(entry, folded_listing(ledger.header, ledger.states, None))
        services.indexer.touch(entry)
        ledger.trim(entry.indexed)
        for listener in services.listeners:
            listener(entry, end, events, lines)


def _decide(write: Write, commit: Commit, group_ops: dict[str, Object], ledger: Ledger) -> Any:
    op = write.op
    if op and (first := group_ops.get(op.id) or ledger.ops.get(op.id)):
        if first.get("digest") != op.digest:
            raise Conflict(f"the opId {op.id!r} was already used for another request")
        return first.get("result")
    if write.base_seq is not None:
        if write.base_seq > commit.seq:
            raise Conflict(f"baseSeq is {write.base_seq}, but the log ends at {commit.seq}")
        if (changed := HISTORY_MARKS.of(commit.states).changed) > write.base_seq:
            raise Conflict(f"the history changed at seq {changed}, after baseSeq {write.base_seq}")
    result = write.decide(commit)
    if op and commit.events:
        commit.events[-1].op = group_ops[op.id] = {"id": op.id, "digest": op.digest, "result": result}
    return result


def _answer(reply: asyncio.Future[Any], outcome: Any) -> None:
    if reply.done():
        return
    if isinstance(outcome, Exception):
        reply.set_exception(outcome)
    else:
        reply.set_result(outcome)
