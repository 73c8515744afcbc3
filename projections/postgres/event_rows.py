"""The rows of events' types and of annotations: those of a commit, and those that an earlier release left out."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from time import monotonic
from typing import Any

from persistence.errors import Unreadable
from persistence.postgres.database import Database
from persistence.postgres.log import PostgresLog
from persistence.schema.deltas import weight_of_deltas
from persistence.schema.events import Event
from projections.history_rows import annotation_rows
from projections.index import StillIndexing
from projections.postgres.queries import SQL
from projections.type_rows import ANY_TYPE, TypeRows

_STEP_BYTES = 2**20  # The session's appends wait while the rows of this much JSON are stored.
_STEP_SECONDS = 0.25
_SHORT_OPENING_BYTES = 32 * 1024


class LacksEventRows(Exception):
    """A read wants rows that have yet to be added."""


class EventRows:
    def __init__(self, previous_type: str | None = None) -> None:
        self.size = 0
        self._types = TypeRows(previous_type)
        self._annotations: list[tuple[bytes, int, bytes]] = []

    def add(self, events: Sequence[Event], size: int) -> "EventRows":
        self.size += size
        self._types.add(events, size + weight_of_deltas(events))
        self._annotations += ((id.encode(), seq, body) for id, seq, body in annotation_rows(events))
        return self

    def arguments(self) -> dict[str, Any]:
        """For the SQL functions `add_event_types` and `add_annotations`. A null saves the call."""
        rows = self._types.rows
        if self.size <= _SHORT_OPENING_BYTES and rows[:1] == [(ANY_TYPE, 0)]:
            rows = rows[1:]  # The first stretch then begins later, and a short log has no rows at all.
        return {"type_rows": rows or None, "annotation_rows": self._annotations or None}


async def fill_event_rows(db: Database, log: PostgresLog, timeout: float | None = None) -> None:
    """This reads the log on from where it last stopped. It raises StillIndexing if it stops for the timeout."""
    session, began, goal = {"scope": log.scope, "sid": log.sid}, monotonic(), None
    while lacking := await db.fetch(SQL.lacking_event_rows, **session):
        ((after, last, size),) = lacking
        if goal is not None and after >= goal:
            return  # A writer that kept appending would keep this from ever ending.
        if timeout is not None and monotonic() - began > max(timeout, _STEP_SECONDS):
            raise StillIndexing(last, (after + 1) / (last + 2))
        goal = last if goal is None else goal
        log.advance(last, size)
        rows, through = await _next_rows(log, after)
        if through == after < last:
            return  # What lies beyond a damaged frame comes with the repair.
        await db.fetch(SQL.fill_event_rows, after=after, through=through, **rows.arguments(), **session)


async def _next_rows(log: PostgresLog, after: int) -> tuple[EventRows, int]:
    """The rows of some of the events after a seq, and the seq that they reach."""
    rows = EventRows()
    with suppress(Unreadable):
        async with aclosing(log.read(after)) as batches:
            async for batch in batches:
                after = batch.events[-1].seq
                if rows.add(batch.events, batch.text_size).size >= _STEP_BYTES:
                    break
                await asyncio.sleep(0)
    return rows, after
