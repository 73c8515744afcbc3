"""Methods that fork, delete and restore sessions."""

from collections.abc import Awaitable
from functools import partial

from gateway.rpc.table import Call, Limit, OfSession, Seq, method
from gateway.sessions import trash
from gateway.sessions.fork import fork
from gateway.sessions.summary import OneSession
from gateway.sessions.trash import Deleted, Emptied, TrashList
from persistence.errors import Conflict, TurnOpen
from persistence.schema.messages import new_id
from persistence.schema.shapes import Id, Shape, Time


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
def fork_session(call: Call, params: ForkParams) -> Awaitable[OneSession]:
    """Copy a session through `atSeq` and the rest of that turn; by default, all but an open turn.

    The copy is unpinned and unarchived. An `atSeq` in the open turn is `turn_open`. One past the log's end, or a
    `newSessionId` that is in use, is a `conflict`.
    """
    return fork(call.gateway.actors, call.caller, params.session_id, params.new_session_id or new_id(), params.at_seq)


@method("session.delete", queued=True)
def delete(call: Call, params: DeleteParams) -> Awaitable[Deleted]:
    """Move a session to the trash. `purge` instead removes its text from the data folder, trash and caches included.

    An open turn is stopped. A purge also works on a session in the trash.
    """
    return call.post(params.session_id, trash.purge if params.purge else trash.delete)


@method("session.restore", queued=True, errors=[Conflict])
def restore(call: Call, params: RestoreParams) -> Awaitable[OneSession]:
    """Bring a session back from the trash: the one deleted at `deletedAt`, or else the last with this id.

    It is a `conflict` if the id is in use.
    """
    return call.post(params.session_id, partial(trash.restore, params.deleted_at))


@method("trash.list", read_only=True)
async def list_trash(call: Call, params: TrashParams) -> TrashList:
    """Deleted sessions, most recently deleted first. They stay until they are restored or purged."""
    gateway = call.gateway
    return await trash.list_trash(gateway.store.trash, gateway.policy, call.caller.scope, params.limit, params.cursor)


@method("trash.empty")
async def empty_trash(call: Call, params: EmptyParams) -> Emptied:
    """Purge what is in the trash: all of it, or what has this id. A session that now has the id is not touched.

    `purged` is how many were removed.
    """
    gateway, scope = call.gateway, call.caller.scope
    return await trash.empty_trash(gateway.store.trash, gateway.index, gateway.actors, scope, params.session_id)
