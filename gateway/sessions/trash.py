"""Deleting sessions, bringing them back, and purging them for good."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from gateway.sessions.actors import Actors
from gateway.sessions.labels import unbounded_size, with_meta
from gateway.sessions.state import SessionState
from gateway.sessions.stop import stop_turn
from gateway.sessions.summary import OneSession, Summary, summarise
from gateway.sessions.turn_policy import TurnPolicy
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Conflict, Gone, NotFound, SessionError, Unreadable
from persistence.names import id_of, name_of, scope_of_name
from persistence.schema.events import encode
from persistence.schema.shapes import Shape, Time, now_ms
from persistence.store import LogStore, Trash, Trashed
from projections.index import SessionIndex
from projections.listing import Listing, decode_listing, listing_from_name
from projections.paging import count_fitting, make_cursor, read_cursor
from projections.renewal import renewed

_ITEMS_AT_ONCE = 1000
_RENEWED_BYTES = (
    2**20
)  # A page reads this much of the logs that an earlier release deleted, to complete their summaries.

_Cursor = tuple[Literal["trash"], Time, Annotated[str, msgspec.Meta(pattern=r"\A[^\0]*\Z")]]


class Deleted(Shape):
    purged: bool


class TrashItem(Shape):
    session: Summary
    deleted_at: int
    bytes: int


class TrashList(Shape):
    items: list[TrashItem]
    next_cursor: str | None
    trash_days: int | None


class Emptied(Shape):
    purged: int


async def delete(writer: Writer) -> Deleted:
    with suppress(SessionError):  # A log that cannot be written to can still be deleted.
        await writer.commit(Write(partial(stop_turn, None)))
    await put_in_trash(writer, writer.readable())
    return Deleted(False)


async def put_in_trash(writer: Writer, state: SessionState, *, at_seq: int | None = None) -> None:
    trash = writer.store.trash
    # The time tells this log from earlier ones with its id, so it must be later even if the clock has stepped back.
    deleted_at = max([now_ms(), *(earlier + 1 for earlier in await trash.deletion_times(state.log.name))])
    await trash.put(state.log, deleted_at, encode(state.listing), at_seq=at_seq)
    announce(writer)


def announce(writer: Writer) -> None:
    """Tell those who follow the trash, on any replica, that this writer has changed it."""
    writer.index.watchers.notify_trash(scope_of_name(writer.name))


async def purge(writer: Writer) -> Deleted:
    if not await writer.store.trash.deletion_times(writer.name):
        writer.readable()
    async with writer.store.blobs.releasing([writer.name]), writer.index.purging([writer.name]):
        await writer.store.trash.purge(writer.name, keep_present=False)
        announce(writer)
    return Deleted(True)


async def restore(deleted_at: int | None, writer: Writer) -> OneSession:
    times = [time for time in await writer.store.trash.deletion_times(writer.name) if deleted_at in (None, time)]
    if not times:
        raise NotFound(f"no session {writer.session_id!r} in the trash")
    if writer.state:
        raise Conflict(f"the session id {writer.session_id!r} is in use; delete that session first")
    await writer.store.trash.restore(writer.name, times[0])
    announce(writer)
    await writer.load()
    return OneSession(await writer.summary())


async def list_trash(
    trash: Trash, policy: TurnPolicy, scope: str, limit: int, cursor: str | None, trash_days: int | None
) -> TrashList:
    found = await trash.page(scope, None if cursor is None else read_cursor(cursor, _Cursor)[1:], limit + 1)
    listings = [_listing_of(item) for item in found]
    items, readable = [], _RENEWED_BYTES
    for item, listing in zip(found[: count_fitting(map(unbounded_size, listings), limit)], listings, strict=False):
        if listing.message_count is None and item.size <= readable:
            readable -= item.size
            with suppress(Gone, Unreadable):
                if log := await trash.find(item.name, item.deleted_at):
                    listing, _ = await renewed(listing, log)
        if listing.large_meta and (log := await trash.find(item.name, item.deleted_at)):
            listing = await with_meta(listing, log)
        items.append(TrashItem(summarise(listing, policy), item.deleted_at, item.size))
    last = found[len(items) - 1] if len(found) > len(items) else None
    return TrashList(items, last and make_cursor("trash", last.deleted_at, last.name), trash_days)


async def empty_trash(
    store: LogStore, index: SessionIndex, actors: Actors, scope: str, session_id: str | None
) -> Emptied:
    async def purge_deleted(writer: Writer) -> None:
        await trash.purge(writer.name, keep_present=True)
        announce(writer)

    trash, names = store.trash, list[str]()
    if session_id:
        names = [name_of(session_id, scope)] * len(await trash.deletion_times(name_of(session_id, scope)))
    else:
        before = None
        while page := await trash.page(scope, before, _ITEMS_AT_ONCE):
            names += [item.name for item in page]
            before = page[-1].deleted_at, page[-1].name
    if names:
        async with store.blobs.releasing(names), index.purging(names):
            for name in dict.fromkeys(names):  # Going through each actor keeps this from racing a restore.
                await actors.post_by_name(name, id_of(name) or name, purge_deleted)
    return Emptied(len(names))


def _listing_of(item: Trashed) -> Listing:
    try:
        return replace(decode_listing(item.listing), open_turn=None)
    except (msgspec.DecodeError, ValueError):
        return listing_from_name(item.name)
