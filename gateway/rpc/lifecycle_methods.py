"""Methods that fork, delete and restore sessions."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Literal

from gateway.backends.base import InTrash
from gateway.core import Gateway
from gateway.rpc.session_methods import OneSession, summary_of
from gateway.rpc.table import Call, Limit, OfSession, Seq, method
from gateway.sessions.actor import Actor, Write
from gateway.sessions.commit import Commit
from gateway.sessions.rewrites import write_fork
from gateway.sessions.summary import Summary, summarise
from persistence.errors import Conflict, NotFound, SessionError, TurnOpen
from persistence.names import id_of, name_of
from persistence.schema.events import TurnEnd
from persistence.schema.header import new_header
from persistence.schema.messages import new_id
from persistence.schema.shapes import Id, Shape, Time
from projections.folds.turn import TURN
from projections.paging import make_cursor, read_cursor

_Cursor = tuple[Literal["trash"], int, str]


class Deleted(Shape):
    purged: bool


class TrashItem(Shape):
    session: Summary
    deleted_at: int
    bytes: int


class TrashList(Shape):
    items: list[TrashItem]
    next_cursor: str | None


class Emptied(Shape):
    purged: int


class ForkParams(OfSession):
    at_seq: Seq | None = None
    new_session_id: Id | None = None


class DeleteParams(OfSession):
    purge: bool = False


class RestoreParams(OfSession):
    deleted_at: Time | None = None


class EmptyParams(Shape):
    session_id: Id | None = None


class TrashParams(Shape):
    limit: Limit = 50
    cursor: str | None = None


@method("session.fork", queued=True, errors=[Conflict, TurnOpen])
def fork(call: Call, params: ForkParams) -> Awaitable[OneSession]:
    """Copy a session through `atSeq` and the rest of that turn; by default, all but an open turn.

    The copy is unpinned and unarchived. An `atSeq` in the open turn is `turn_open`. One past the log's end, or a
    `newSessionId` that is in use, is a `conflict`.
    """
    gateway, fork_id = call.gateway, params.new_session_id or new_id()
    if name_of(fork_id) == name_of(params.session_id):
        raise Conflict(f"the session id {fork_id!r} is in use")
    # Both actors get their letter now, so that calls behind this one find the fork. The source's actor then
    # stands still until the copy is made.
    held: asyncio.Future[Actor] = asyncio.get_running_loop().create_future()
    copied = asyncio.Event()

    async def hold(source: Actor) -> None:
        await source.commit(Write(lambda commit: None))  # Closes a turn that has timed out.
        held.set_result(source)
        await copied.wait()

    async def copy(actor: Actor) -> OneSession:
        try:
            await asyncio.wait([held, holding], return_when=asyncio.FIRST_COMPLETED)
            if not held.done():
                holding.result()
            if actor.entry:
                raise Conflict(f"the session id {fork_id!r} is in use")
            source = held.result()
            ledger = source.writable()
            through = _fork_point(source, params.at_seq)
            header = new_header(
                fork_id, actor.services.clock(), source.require().listing.cwd, ledger.header.id, call.caller.owner
            )
            await gateway.backend.rewrite(actor.name, ledger, partial(write_fork, source.name, through, header))
        finally:
            copied.set()
        await actor.attach()
        return OneSession(summary_of(actor))

    holding = call.post(params.session_id, hold)
    try:
        made = call.post(fork_id, copy)
    except SessionError:
        copied.set()
        raise
    made.add_done_callback(lambda _: copied.set())  # In case the letter is failed without being read.
    return asyncio.shield(made)


@method("session.delete", queued=True)
def delete(call: Call, params: DeleteParams) -> Awaitable[Deleted]:
    """Move a session to the trash. `purge` instead removes its text from the data folder, trash and caches included.

    An open turn is stopped. A purge also works on a session in the trash.
    """
    gateway = call.gateway

    def stop(commit: Commit) -> None:
        if commit.turn.open:
            commit.close_turn(TurnEnd("cancelled"))

    async def to_trash(actor: Actor) -> Deleted:
        entry = actor.require()
        with suppress(SessionError):  # A log that cannot be written to can still be deleted.
            await actor.commit(Write(stop))
        await gateway.backend.put_in_trash(entry, actor.services.clock())
        return Deleted(False)

    async def purge(actor: Actor) -> Deleted:
        if not await gateway.backend.trashed(call.caller.scope, actor.name):
            actor.require()
        async with gateway.backend.purging([actor.name]):
            await gateway.backend.purge(actor.name, keep_present=False)
        return Deleted(True)

    return call.post(params.session_id, purge if params.purge else to_trash)


@method("session.restore", queued=True, errors=[Conflict])
def restore(call: Call, params: RestoreParams) -> Awaitable[OneSession]:
    """Bring a session back from the trash: the one deleted at `deletedAt`, or else the last with this id.

    It is a `conflict` if the id is in use.
    """
    gateway = call.gateway

    async def task(actor: Actor) -> OneSession:
        items = await gateway.backend.trashed(call.caller.scope, actor.name)
        item = next((item for item in items if params.deleted_at in (None, item.deleted_at)), None)
        if item is None:
            raise NotFound(f"no session {params.session_id!r} in the trash")
        if actor.entry:
            raise Conflict(f"the session id {params.session_id!r} is in use; delete that session first")
        await gateway.backend.take_back(item)
        await actor.attach()
        return OneSession(summary_of(actor))

    return call.post(params.session_id, task)


@method("trash.list", read_only=True)
async def list_trash(call: Call, params: TrashParams) -> TrashList:
    """Deleted sessions, most recently deleted first. They stay until they are restored or purged."""
    gateway = call.gateway
    after = None if params.cursor is None else tuple(read_cursor(params.cursor, _Cursor)[1:])
    items = [item for item in await gateway.backend.trashed(call.caller.scope) if after is None or item < after]
    page = items[: params.limit]
    described = [_describe(gateway, found) for found in await gateway.backend.describe(page)]
    return TrashList(described, make_cursor("trash", *page[-1]) if items != page else None)


@method("trash.empty")
async def empty_trash(call: Call, params: EmptyParams) -> Emptied:
    """Purge what is in the trash: all of it, or what has this id. A session that now has the id is not touched.

    `purged` is how many were removed.
    """
    gateway = call.gateway

    async def purge(actor: Actor) -> None:
        await gateway.backend.purge(actor.name, keep_present=actor.entry is not None)

    scope = call.caller.scope
    items = await gateway.backend.trashed(scope, params.session_id and name_of(params.session_id, scope))
    if names := {item.name for item in items}:
        async with gateway.backend.purging(names):
            for name in names:
                await gateway.live.post_to(name, id_of(name) or name, purge)
    return Emptied(len(items))


def _fork_point(source: Actor, at_seq: int | None) -> int:
    ledger = source.writable()
    turn = TURN.of(ledger.states)
    settled = turn.open.start_seq - 1 if turn.open else ledger.seq
    if at_seq is None:
        return settled
    if at_seq > ledger.seq:
        raise Conflict(f"atSeq is {at_seq}, but the log ends at {ledger.seq}")
    if at_seq > settled:
        raise TurnOpen(f"seq {at_seq} is in turn {turn.number}, which is still open")
    return at_seq


def _describe(gateway: Gateway, found: InTrash) -> TrashItem:
    summary = summarise(found.listing, gateway.services, blank=found.listing.blank is True)
    summary.running = False
    return TrashItem(summary, found.item.deleted_at, found.size)
