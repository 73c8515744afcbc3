"""A session's only writer."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.backends.base import Backend
from gateway.fiber import Fiber
from gateway.sessions.commit import Commit
from gateway.sessions.ledger import Ledger
from gateway.sessions.services import Services
from persistence.errors import Conflict, NotFound, Overloaded, SessionError, StorageError
from persistence.schema.events import encode_lines
from persistence.schema.header import Header
from persistence.schema.shapes import Object
from projections.catalog import Entry
from projections.folds.history_marks import HISTORY_MARKS

_GROUP_WRITES = 256
_GROUP_BYTES = 2**20
_RACES = 1000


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

    def __init__(self, session_id: str, name: str, backend: Backend, services: Services, capacity: int) -> None:
        self.session_id, self.name, self.backend, self.services = session_id, name, backend, services
        self.fiber = Fiber(f"session {name}")
        self.ledger: Ledger | None = None  # None until attached, and while there is no such session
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

    @property
    def entry(self) -> Entry | None:
        return self.ledger.entry if self.ledger else None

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
                if self._retiring or self.entry is None or self.entry.gone:
                    await self._detach()
                    if not self._mailbox:
                        return
                else:
                    self._sleep = asyncio.get_running_loop().create_future()
                    await self._sleep
        finally:
            for _, reply in (*letters, *self._mailbox):
                _answer(reply, SessionError("the session's actor stopped unexpectedly; try again"))
            self._let_go()

    def readable(self) -> Ledger:
        if self.ledger is None:
            raise NotFound(f"no session {self.session_id!r}")
        return self.ledger

    def require(self) -> Entry:
        return self.readable().entry

    def writable(self) -> Ledger:
        if fault := self.require().listing.fault:
            raise fault.error()
        return self.readable()

    async def create(self, header: Header, decide: Callable[[Commit], object]) -> bool:
        """Publish a new log with its first commit, if `decide` makes one. False if another replica made it first."""
        self.ledger = await self.backend.create(self.name, header, decide)
        self.used = made = self.ledger is not None
        await self.attach()
        return made

    async def commit(self, write: Write) -> Any:
        """For a task: make one write now."""
        (outcome,) = await self._commit_group([write])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def attach(self) -> None:
        """Take hold of the log that now has this session's name, if there is one."""
        if self.ledger and self.ledger.entry.gone:
            self._let_go()
        if self.ledger is None:
            self.ledger = await self.backend.attach(self.name)

    async def _detach(self) -> None:
        if self.ledger:
            await self.ledger.detach()
        self._let_go()

    def _let_go(self) -> None:
        if self.ledger:
            self.ledger.let_go()
        self.ledger, self.used = None, False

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
            if isinstance(first, Write):
                outcomes = await self._commit_group([letter for letter, _ in letters if isinstance(letter, Write)])
                self._mailbox.extendleft(reversed(letters[len(outcomes) :]))
            else:
                if self.ledger:
                    await self.ledger.refresh()
                await self.attach()
                outcomes = [await first(self)]
        except SessionError as error:
            if isinstance(error, StorageError | Overloaded):
                # What was sent behind a failed write may build on it, so it must not be stored without it.
                letters += self._mailbox
                self._mailbox.clear()
            outcomes = [error] * len(letters)
        for (_, reply), outcome in zip(letters, outcomes, strict=False):
            _answer(reply, outcome)

    async def _commit_group(self, writes: list[Write]) -> list[Any]:
        """Decide and store as many of the writes as make one frame. Returns a result or a refusal for each."""
        for _ in range(_RACES):
            await self.attach()
            ledger = self.writable()
            self.used = True
            await ledger.recall((id for write in writes for id in write.ids), ops=any(write.op for write in writes))
            group, lines, ops, outcomes = self._decide_group(ledger, writes)
            stored = bool(group.events) and await ledger.append(group, lines)
            # A refusal needs to be as up to date as a write does, and no append has shown that it is.
            if stored or not (await ledger.refresh() or group.events):
                for op in ops.values():
                    ledger.remember_op(op)
                return outcomes
        raise Overloaded(f"other replicas keep writing to session {self.session_id!r} first; try again shortly")

    def _decide_group(self, ledger: Ledger, writes: list[Write]) -> tuple[Commit, bytes, dict[str, Object], list[Any]]:
        services, group = self.services, ledger.begin()
        group.close_if_over(services.policy)
        lines = [encode_lines(group.events)]
        ops: dict[str, Object] = {}
        outcomes: list[Any] = []
        size = 0
        for write in writes:
            commit = Commit(services.registry, group.states, group.ids, group.seq, group.now)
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
        return group, b"".join(lines), ops, outcomes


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
        reply.exception()  # A refusal whose caller has left is not an error to log.
    else:
        reply.set_result(outcome)
