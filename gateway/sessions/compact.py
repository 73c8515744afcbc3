"""Storing a log's events again in fewer, larger frames: when asked, and by itself once the session is idle."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from gateway.sessions.actor import Operation
from gateway.sessions.actors import Actors
from gateway.sessions.remembered import find_cut
from gateway.sessions.writer import Writer
from persistence.errors import Gone, SessionError, StorageError
from persistence.names import Loggable, id_of
from persistence.schema.header import VERSION
from persistence.schema.shapes import Shape
from persistence.store import Log, LogStore, Position
from persistence.streams import commits_of
from projections.folds.turn import TURN
from projections.listing import Listing

IDLE_SECONDS = 20
_LOGS_AT_START = 1000  # The last gateway may have stopped before these most recently written ones were idle.

logger = logging.getLogger(__name__)


class Compacted(Shape):
    bytes_before: int
    bytes_after: int
    skipped: str | None
    already_compact: bool = False


async def compact(writer: Writer, *, upgrade: bool = False) -> Compacted:
    """The log keeps its header and its followers, and cursors into it still work, unless it is upgraded."""
    state = writer.writable()
    before, changed = state.log.size, False
    if TURN.of(state.states).open:
        return Compacted(before, before, "a turn is open")
    if upgrade and state.header.version < VERSION:
        if cut := await find_cut(writer.index, state.log, state.seq):
            raise cut
        async with writer.stage(state.header.for_new_log(), commits_of(state.batches())) as staged:
            await writer.publish(staged, replacing=state.end)
        state, changed = writer.writable(), True
    async with writer.store.compacting(state.log, state.end) as switch:
        state.end = await switch()
    if changed or state.log.size < before:
        return Compacted(before, state.log.size, None)
    return Compacted(before, before, "it is compact already", already_compact=True)


class Compactor:
    """Compacts one log at a time, beside the session's actor, which is needed only for the moment of the switch."""

    def __init__(self, store: LogStore, actors: Actors) -> None:
        self._store, self._actors = store, actors
        self._written_at: dict[str, float] = {}  # by name, longest ago first

    def on_change(self, log: Log, listing: Listing) -> None:
        self._written_at.pop(log.name, None)
        if not (log.gone or listing.fault or listing.open_turn):
            self._written_at[log.name] = monotonic()

    async def run(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        with suppress(StorageError):
            self._written_at = dict.fromkeys(await self._store.maybe_loose(_LOGS_AT_START), 0.0) | self._written_at
        while True:
            for name in [name for name, time in self._written_at.items() if time < monotonic() - IDLE_SECONDS]:
                if self._written_at.get(name, monotonic()) < monotonic() - IDLE_SECONDS:
                    await self._compact(name)
            await asyncio.sleep(IDLE_SECONDS / 4)

    async def _compact(self, name: str) -> None:
        """A failure leaves the log as it was, and it is tried again after the session's next write."""
        try:
            self._written_at.pop(name)
            if (log := await self._store.find(name)) and await self._store.is_loose(log):
                post = partial(self._actors.post_by_name, name, id_of(name) or name)
                await _compact_beside_actor(self._store, log, post)
        except Gone:
            pass
        except SessionError as error:
            logger.warning("The log %s was not compacted: %s", Loggable(name), error)


async def _compact_beside_actor(store: LogStore, log: Log, post: Callable[[Operation], Awaitable[Any]]) -> None:
    async def idle_end(writer: Writer) -> Position | None:
        state = writer.state
        return state.end if state and state.log is log and not (state.fault or TURN.of(state.states).open) else None

    async def switch_unless_written(writer: Writer) -> SessionError | None:
        try:
            if await idle_end(writer) == end:
                writer.readable().end = await switch()
        except SessionError as error:  # Raising it here would fail the writes that wait behind this.
            return error
        return None

    if end := await post(idle_end):
        async with store.compacting(log, end) as switch:
            if error := await post(switch_unless_written):
                raise error
