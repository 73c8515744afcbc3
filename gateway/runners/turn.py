"""A turn that this gateway is answering, and storing its output. That passes the same checks as an outside agent's."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from gateway.runners.reply import Reply
from gateway.sessions.actors import Actors
from gateway.sessions.commit import Commit
from gateway.sessions.outages import through_outages
from gateway.sessions.writes import Op, Write
from persistence.errors import Conflict, InvalidParams, TurnClosed
from persistence.names import id_of
from persistence.schema.events import ContextReplace, Payload, TurnEnd, TurnHeartbeat, encode
from persistence.schema.messages import new_id
from persistence.schema.shapes import Object
from persistence.store import Log
from projections.folds.history_marks import HISTORY_MARKS
from projections.listing import Listing
from projections.registry import States

REFUSED = InvalidParams, Conflict  # what a commit raises for an event that breaks a rule


class TurnFailure(Exception):
    """The turn got no complete answer. The message says why, and is shown to the user."""


class _Batch(NamedTuple):
    """Output that goes into one commit. A reply stands for those of its chunks that the log lacks."""

    items: list[Payload | Reply]
    op: Op | None


class RunningTurn:
    """Whoever answers it streams text into `reply`, and adds whole events. The runner stores both as they come."""

    def __init__(self, log: Log, listing: Listing, number: int, actors: Actors) -> None:
        self.log, self.listing, self.number = log, listing, number
        self.next_change = asyncio.Event()  # It is set, and replaced, when anyone writes to the session.
        self.has_output = asyncio.Event()  # set while there may be something that `store` has not seen
        self.reply = Reply(self.has_output.set)
        self.usage: Object | None = None  # for the event that ends the turn
        self._actors = actors
        self._queue: list[Payload | Reply] = []
        self._batches: deque[_Batch] = deque()  # Each is kept until it is known to be stored.
        self._storing = asyncio.Lock()

    def note_change(self) -> None:
        self.next_change.set()
        self.next_change = asyncio.Event()

    def add(self, *events: Payload) -> None:
        self._queue += events
        self.has_output.set()

    def take_reply(self) -> Reply:
        """Finish the reply that was streaming, and start another. The caller adds the message that it becomes."""
        reply, self.reply = self.reply, Reply(self.has_output.set)
        self._queue.append(reply)
        return reply

    def end(self, end: TurnEnd) -> None:
        self.take_reply()
        self.add(end)

    async def store(self) -> None:
        """Store the output so far. After a failure of the store it can be called again, and stores nothing twice.

        If an event is refused, what came before it is stored. What follows may build on it, and is dropped.
        """
        async with self._storing:
            self.has_output.clear()
            while batch := self._next_batch():
                try:
                    await self._write(partial(self._add_batch, batch), batch.op)
                except REFUSED:
                    self._batches.clear()
                    if len(batch.items) == 1:
                        self._queue = []
                        raise
                    self._batches.extend(_batch_of([item]) for item in batch.items)
                else:
                    self._batches.popleft()
            if not self.reply.is_empty:
                await self._write(partial(self._add_chunks, self.reply))

    async def replace_context(self, replacement: ContextReplace, read_at: int) -> None:
        """Store it now, unless the history has changed since the seq at which it was read."""

        def decide(commit: Commit) -> None:
            is_open = commit.turn.open and commit.turn.number == self.number
            if is_open and HISTORY_MARKS.of(commit.states).changed <= read_at:
                # Its messages are as they were stored, and the usual checks would refuse their detached URLs.
                commit.add_unchecked(replacement.TYPE, replacement, self.number)

        await through_outages(partial(self._write, decide))

    async def heartbeat(self) -> None:
        await self._write(lambda commit: commit.add(TurnHeartbeat(), self.number))

    async def states(self) -> States:
        """The session's projections, as they are now."""
        states: States = await through_outages(partial(self._write, lambda commit: commit.states))
        return states

    def _next_batch(self) -> _Batch | None:
        if self._queue and not self._batches:
            self._batches.append(_batch_of(self._queue))
            self._queue = []
        return self._batches[0] if self._batches else None

    def _add_batch(self, batch: _Batch, commit: Commit) -> None:
        for item in batch.items:
            if isinstance(item, Reply):
                self._add_chunks(item, commit, last=True)
            else:
                commit.add(_readable(item), self.number)

    def _add_chunks(self, reply: Reply, commit: Commit, *, last: bool = False) -> None:
        for chunk in reply.chunks_after(commit.turn.open.drafts if commit.turn.open else (), last=last):
            commit.add(chunk, self.number)

    async def _write(self, decide: Callable[[Commit], Any], op: Op | None = None) -> Any:
        def unless_gone(commit: Commit) -> Any:
            if self.log.gone:  # A new session may have taken the id, and reached the same turn number.
                raise TurnClosed(f"turn {self.number} is not open")
            return decide(commit)

        name = self.log.name
        return await self._actors.post_by_name(name, id_of(name) or name, Write(unless_gone, op=op))


def _batch_of(items: list[Payload | Reply]) -> _Batch:
    """A write that failed may have been stored, and its op tells. The end of a turn cannot be stored twice."""
    return _Batch(items, None if isinstance(items[-1], TurnEnd) else Op(new_id(), ""))


def _readable(data: Payload) -> Payload:
    """No request has checked this event's shape, and one that readers could not decode would damage the log."""
    try:
        return msgspec.json.decode(encode(data), type=type(data))
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InvalidParams(f"a {data.TYPE} cannot be stored: {error}") from None
