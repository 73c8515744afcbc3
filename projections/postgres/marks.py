"""Adding the marks that an earlier release left out."""

import asyncio
from contextlib import aclosing, suppress
from time import monotonic

from persistence.errors import Unreadable
from persistence.postgres.database import Database
from persistence.postgres.log import PostgresLog
from projections.folds import BUILT_IN
from projections.index import StillIndexing
from projections.mark_rows import MarkFinder
from projections.postgres.queries import SQL
from projections.postgres.rows import mark_arguments

_STEP_SECONDS = 0.25


class LacksMarks(Exception):
    """A read wants marks that have yet to be added."""


async def fill_marks(db: Database, log: PostgresLog, timeout: float | None = None) -> None:
    """This reads the log on from where it last stopped. It raises StillIndexing if it stops for the timeout."""
    session = {"scope": log.scope, "sid": log.sid}
    for after, last, size in await db.fetch(SQL.lacking_marks, **session):
        log.advance(last, size)
        finder, began = MarkFinder(BUILT_IN.initial()), monotonic()
        with suppress(Unreadable):  # The history outlives a damaged frame. Its later marks come with the repair.
            async with aclosing(log.read(after)) as batches:
                async for batch in batches:
                    if marks := await asyncio.to_thread(finder.find, batch.events):
                        await db.fetch(SQL.add_marks, marks=mark_arguments(marks), **session)
                    # The next reading must begin between turns, because it does not know of an open one.
                    through = batch.events[-1].seq if finder.turn_start is None else finder.turn_start - 1
                    if timeout is not None and through > after and monotonic() - began > max(timeout, _STEP_SECONDS):
                        await db.fetch(SQL.marks_filled, through=through, **session)
                        raise StillIndexing(last, min(1, through / last))
        await db.fetch(SQL.marks_filled, through=None, **session)
