"""Moving old sessions to the trash, and purging what has been there for long. Neither happens unless it is asked for.

The list only suggests which sessions to look at, because it may be behind its logs, and its `updatedAt` moves only at
a prompt. Each session's actor decides, on the exact state.
"""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import aclosing, suppress
from functools import partial
from typing import Literal

from gateway.sessions import trash
from gateway.sessions.actors import Actors
from gateway.sessions.state import SessionState
from gateway.sessions.summary import OneSession, summarise
from gateway.sessions.turn_policy import TurnPolicy
from gateway.sessions.verify import verify
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from gateway.settings import Settings
from persistence.errors import Conflict, NotFound, SessionError, StorageError, Unreadable
from persistence.names import Loggable, id_of, name_of, scope_of_name
from persistence.schema.events import EndSeed
from persistence.schema.shapes import Shape, Time, now_ms
from persistence.store import LogStore
from projections.filters import Filters, matches
from projections.index import SessionIndex
from projections.listing import Listing
from projections.paging import make_cursor, read_cursor

_HOUR_MS = 3600 * 1000
_DAY_MS = 24 * _HOUR_MS
_FIRST_RUN_SECONDS, _SECONDS_BETWEEN_RUNS = 2, 3600
_PAGE = 100

_Cursor = tuple[Literal["prune"], Time, str]
Reason = Literal["pinned", "running", "written", "unreadable", "failed"]

logger = logging.getLogger(__name__)


class PrunedSession(Shape):
    session_id: str
    title: str | None
    written_at: int
    bytes: int


class SparedSession(Shape):
    session_id: str
    reason: Reason


class Pruned(Shape):
    items: list[PrunedSession]
    spared: list[SparedSession]
    next_cursor: str | None


async def prune(
    index: SessionIndex,
    actors: Actors,
    scope: str,
    filters: Filters,
    *,
    before: int,
    limit: int,
    cursor: str | None,
    dry_run: bool,
) -> Pruned:
    """Look at one page of the sessions that were last prompted before a time."""
    after = (-before, "") if cursor is None else read_cursor(cursor, _Cursor)[1:]
    found = await index.list(scope, filters, after, limit + 1)
    pruned = Pruned([], [], make_cursor("prune", *found[limit - 1].order) if len(found) > limit else None)
    for listing in found[:limit]:
        try:
            if listing.pinned:  # A stale listing is good enough to spare a session.
                outcome = SparedSession(listing.id, "pinned")
            else:
                outcome = await actors.post(listing.id, partial(_prune_one, filters, before, dry_run), scope)
        except StorageError as error:  # One log on a bad sector must not shield all the sessions that are older.
            logger.warning("Could not prune %s: %s", Loggable(name_of(listing.id, scope)), error)
            outcome = SparedSession(listing.id, "failed")
        if isinstance(outcome, PrunedSession):
            pruned.items.append(outcome)
        elif outcome:
            pruned.spared.append(outcome)
    return pruned


async def restore(deleted_at: int | None, writer: Writer) -> OneSession:
    """Restoring an idle session resumes it, as opening does. Otherwise the next prune would take it straight back."""
    restored = await trash.restore(deleted_at, writer)
    with suppress(SessionError):  # A log that cannot be written to can still be restored.
        if await _written_at(writer.writable()) < now_ms() - _HOUR_MS:
            await writer.commit(Write(lambda commit: commit.add(EndSeed())))
    return restored


async def enforce_retention(
    settings: Settings, store: LogStore, index: SessionIndex, actors: Actors, policy: TurnPolicy
) -> None:
    """Every replica may run this at once, as each step does nothing if another has taken it."""
    await asyncio.sleep(_FIRST_RUN_SECONDS)
    while settings.keep_days or settings.trash_days:
        if settings.keep_days:
            await _logging_failure(prune_everyone(store, index, actors, now_ms() - settings.keep_days * _DAY_MS))
        if settings.trash_days:
            await _logging_failure(purge_everyone(store, index, actors, now_ms() - settings.trash_days * _DAY_MS))
        await asyncio.sleep(_SECONDS_BETWEEN_RUNS)


async def prune_everyone(store: LogStore, index: SessionIndex, actors: Actors, before: int) -> None:
    async def prune_owner(scope: str) -> None:
        next_page = partial(prune, index, actors, scope, {}, before=before, limit=_PAGE, dry_run=False)
        cursor = None
        while cursor := (await next_page(cursor=cursor)).next_cursor:
            await asyncio.sleep(0)  # A page of pinned sessions waits for nothing.

    for scope in {log.scope for log in await store.logs()}:
        await _logging_failure(prune_owner(scope))


async def purge_everyone(store: LogStore, index: SessionIndex, actors: Actors, before: int) -> None:
    """Purge the logs that were deleted before a time. Later ones with the same id stay."""

    async def purge(writer: Writer) -> None:
        await store.trash.purge(writer.name, keep_present=True, deleted_before=before)
        trash.announce(writer)

    async def purge_owner(names: list[str]) -> None:
        async with store.blobs.releasing(names):
            for name in names:  # Going through each actor keeps this from racing a restore.
                await _logging_failure(actors.post_by_name(name, id_of(name) or name, purge))

    expired = {log.name for log in await store.logs() if log.deleted_at is not None and log.deleted_at < before}
    by_scope: dict[str, list[str]] = {}
    for name in expired:
        by_scope.setdefault(scope_of_name(name), []).append(name)
    if expired:
        async with index.purging(expired):  # This costs the whole cache, so all owners share one.
            for names in by_scope.values():
                await _logging_failure(purge_owner(names))


async def _prune_one(
    filters: Filters, before: int, dry_run: bool, writer: Writer
) -> PrunedSession | SparedSession | None:
    """None if the session is gone, or proves not to be among those that were asked for."""
    try:
        state = writer.readable()
        listing, seq = state.listing, state.seq
        if not state.fault and (listing.updated_at >= before or not matches(listing, filters)):
            return None
        if reason := _reason_to_spare(listing, writer.policy):
            return SparedSession(listing.id, reason)
        if (written_at := await _written_at(state)) >= before:
            return SparedSession(listing.id, "written")
        # Deleting drops the session's rows from the index. If its log has decayed, a repair needs them.
        if (await verify(writer)).problem:
            return SparedSession(listing.id, "unreadable")
        if not dry_run:
            await trash.put_in_trash(writer, state, at_seq=seq)
        return PrunedSession(listing.id, listing.title, written_at, state.log.size)
    except NotFound:
        return None
    except Conflict:
        return SparedSession(writer.session_id, "written")
    except Unreadable:
        return SparedSession(writer.session_id, "unreadable")
    finally:
        # An actor that stayed would crowd out those in use. It would also close an abandoned turn, which is a write.
        if not writer.opened_or_written:
            writer.unload()


def _reason_to_spare(listing: Listing, policy: TurnPolicy) -> Reason | None:
    if listing.fault:  # A pin or a recent write may lie beyond the fault.
        return "unreadable"
    if listing.pinned:
        return "pinned"
    return "running" if summarise(listing, policy).running else None


async def _written_at(state: SessionState) -> int:
    """The time of the log's last event, whatever its type. A fork is as new as its header."""
    async with aclosing(state.events(after=max(state.seq - 1, -1))) as events:
        return max([state.listing.updated_at, *[event.time async for event in events]])


async def _logging_failure(work: Awaitable[None]) -> None:
    try:
        await work
    except SessionError as error:
        logger.warning("Retention left some of its work for the next run: %s", error)
