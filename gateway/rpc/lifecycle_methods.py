"""Methods that fork, delete, prune and restore sessions, and find their ids."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

from gateway.access import CHAT, READ
from gateway.rpc.table import Call, Limit, OfSession, Seq, method, with_filters
from gateway.sessions import retention, trash
from gateway.sessions.fork import fork
from gateway.sessions.retention import Pruned
from gateway.sessions.summary import OneSession
from gateway.sessions.trash import Deleted, Emptied, TrashList
from persistence.errors import Conflict, InvalidParams, TurnOpen
from persistence.schema.messages import new_id
from persistence.schema.shapes import Id, Natural, Shape, Time, now_ms
from projections.filters import PRUNE_FILTERS, filters_in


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


class IdsParams(Shape):
    prefix: Id
    limit: Limit = 50


class Ids(Shape):
    present: list[str]
    trashed: list[str]


class _PruneParams(Shape):
    older_than_ms: Natural
    dry_run: bool = False
    limit: Limit = 50
    cursor: str | None = None


PruneParams: Any = with_filters(_PruneParams, PRUNE_FILTERS)


@method("session.ids", needs=READ, read_only=True)
async def find_ids(call: Call, params: IdsParams) -> Ids:
    """The session ids that begin with `prefix`, in order: up to `limit` in use, and up to `limit` in the trash.

    Case matters. This completes an id that was typed in part, because every other method takes only whole ids.
    """
    store, asked = call.gateway.store, (call.caller.scope, params.prefix, params.limit)
    return Ids(await store.ids(*asked), await store.trash.ids(*asked))


@method("session.fork", needs=CHAT, queued=True, errors=[Conflict, TurnOpen])
def fork_session(call: Call, params: ForkParams) -> Awaitable[OneSession]:
    """Copy a session through `atSeq` and the rest of that turn; by default, all but an open turn.

    The copy is unpinned and unarchived. An `atSeq` in the open turn is `turn_open`. One past the log's end, or a
    `newSessionId` that is in use, is a `conflict`.
    """
    return fork(call.gateway.actors, call.caller, params.session_id, params.new_session_id or new_id(), params.at_seq)


@method("session.delete", needs=CHAT, queued=True)
def delete(call: Call, params: DeleteParams) -> Awaitable[Deleted]:
    """Move a session to the trash. `purge` instead removes its text from the data folder, trash and caches included.

    An open turn is stopped. A purge also works on a session in the trash.
    """
    return call.post(params.session_id, trash.purge if params.purge else trash.delete)


@method("session.restore", needs=CHAT, queued=True, errors=[Conflict])
def restore(call: Call, params: RestoreParams) -> Awaitable[OneSession]:
    """Bring a session back from the trash: the one deleted at `deletedAt`, or else the last with this id.

    It is a `conflict` if the id is in use. A session that was idle for over an hour is resumed, as by `session.open`,
    so that it counts as used when old sessions are pruned.
    """
    return call.post(params.session_id, partial(retention.restore, params.deleted_at))


@method("gateway.prune", needs=CHAT)
async def prune(call: Call, params: PruneParams) -> Pruned:
    """Move to the trash the sessions whose logs have had no event for `olderThanMs`, archived ones too.

    A call looks at up to `limit` sessions whose last prompt is that old, so repeat it until `nextCursor` is null.
    `items` are those that were moved, or with `dryRun` would be. `spared` says why each of the others stays.
    """
    if params.pinned:
        raise InvalidParams("pinned sessions are never pruned; unpin or delete them instead - at `$.pinned`")
    return await retention.prune(
        call.gateway.index,
        call.gateway.actors,
        call.caller.scope,
        filters_in(params),
        before=now_ms() - params.older_than_ms,
        limit=params.limit,
        cursor=params.cursor,
        dry_run=params.dry_run,
    )


@method("trash.list", needs=READ, read_only=True)
async def list_trash(call: Call, params: TrashParams) -> TrashList:
    """Deleted sessions, most recently deleted first. They stay until they are restored or purged.

    `trashDays` is after how many days this gateway purges them by itself, or null if it never does.
    """
    gateway = call.gateway
    days = gateway.settings.trash_days if gateway.settings.upkeep else None
    return await trash.list_trash(
        gateway.store.trash, gateway.policy, call.caller.scope, params.limit, params.cursor, days
    )


@method("trash.empty", needs=CHAT)
async def empty_trash(call: Call, params: EmptyParams) -> Emptied:
    """Purge what is in the trash: all of it, or what has this id. A session that now has the id is not touched.

    `purged` is how many were removed.
    """
    gateway, scope = call.gateway, call.caller.scope
    return await trash.empty_trash(gateway.store, gateway.index, gateway.actors, scope, params.session_id)
