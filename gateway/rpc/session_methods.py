"""Methods that make, open, change and list sessions."""

from collections.abc import Awaitable
from functools import partial
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, UnsetType

from gateway.access import CHAT, READ, WRITE
from gateway.rpc.table import Call, Guarded, Limit, OfSession, Reading, Seq, method, with_filters
from gateway.sessions import opening
from gateway.sessions.cold_list import SessionList
from gateway.sessions.create import NewSession, create
from gateway.sessions.event_filter import EventFilter, find_stretches, read_stretches
from gateway.sessions.event_pages import read_events
from gateway.sessions.imports import Imported, import_messages
from gateway.sessions.opening import Opened, Peeked
from gateway.sessions.orphans import list_orphans
from gateway.sessions.summary import OneSession
from gateway.sessions.update import update
from gateway.sessions.workspace_list import WorkspaceList, list_workspaces
from gateway.sessions.writes import Written, append_events
from persistence.errors import Conflict, InvalidParams, NotFound, TurnClosed, TurnOpen
from persistence.schema.events import TURN_MESSAGES, Chunk, LegacyImport, NewEvent, SessionUpdate, accept_event
from persistence.schema.messages import NewMessage
from persistence.schema.shapes import MAX_INT, Id, Object, Shape, build
from projections.filters import FILTERS, filters_in
from projections.history import Damage


class StoredEvents(Shape):
    events: list[Raw]
    has_more: bool
    damage: Damage | UnsetType = UNSET


class _ListParams(Shape):
    limit: Limit = 50
    cursor: str | None = None


ListParams: Any = with_filters(_ListParams, FILTERS)


class WorkspaceParams(_ListParams):
    archived: bool = False


class ImportParams(NewSession):
    source: Object
    messages: list[NewMessage]
    goal: Object | UnsetType = UNSET
    model_ref: str | UnsetType = UNSET
    model_identity: str | UnsetType = UNSET
    once: Id | None = None


class OpenParams(Reading):
    limit: Limit = 50
    marks: bool = False


class AppendParams(Guarded):
    events: Annotated[list[NewEvent], Meta(min_length=1)]


class EventsParams(Reading):
    after_seq: Seq = -1
    limit: Limit = 1000
    before_seq: Annotated[int, Meta(ge=0, le=MAX_INT)] | None = None
    types: Annotated[list[str], Meta(min_length=1, max_length=100)] | None = None
    newest: bool = False


class UpdateParams(SessionUpdate, kw_only=True):
    session_id: Id
    merge_meta: Object | UnsetType = UNSET


@method("session.list", needs=READ, read_only=True)
async def list_sessions(call: Call, params: ListParams) -> SessionList:
    """A page of sessions, most recently prompted first. Filters apply before paging.

    `archived: true` gives archived sessions alone. `after` and `before` ask for `after <= updatedAt < before`.
    """
    return await call.gateway.cold_list.page(call.caller.scope, filters_in(params), params.limit, params.cursor)


@method("session.orphans", needs=READ, read_only=True)
async def orphans(call: Call, params: _ListParams) -> SessionList:
    """The unarchived subagents whose parent is missing, deleted or blank, in the order of the list.

    A call looks at up to 500 subagents, so follow `nextCursor` until it is null, even after an empty page.
    """
    gateway = call.gateway
    return await list_orphans(gateway.index, gateway.cold_list, call.caller.scope, params.limit, params.cursor)


@method("workspace.list", needs=READ, read_only=True)
async def workspace_list(call: Call, params: WorkspaceParams) -> WorkspaceList:
    """A page of the folders that sessions have as their `cwd`, most recently prompted first.

    `count` and `updatedAt` are of the sessions that `session.list` gives for that `cwd` and the same `archived`.
    """
    return await list_workspaces(call.gateway.index, call.caller.scope, params.archived, params.limit, params.cursor)


@method("session.create", needs=CHAT, queued=True, errors=[Conflict])
def create_session(call: Call, params: NewSession) -> Awaitable[OneSession]:
    """Make a session. The same id again returns it unchanged, or is a `conflict` if it comes with another `cwd`."""
    header = params.header(call.caller.owner)
    return call.post(header.id, partial(create, params, header))


@method("session.import", needs=WRITE, queued=True, errors=[NotFound, Conflict, TurnOpen])
def import_session(call: Call, params: ImportParams) -> Awaitable[Imported]:
    """Make a session from whole messages, and record where they came from. An id with messages is a `conflict`.

    `once` names the source: if a session imported under that name has since been deleted, the answer is `not_found`.
    """
    messages = [message.complete() for message in params.messages]
    data = build(LegacyImport, messages, params.source, params.goal, params.model_ref, params.model_identity)
    header = params.header(call.caller.owner)
    return call.post(header.id, partial(import_messages, params, header, data, params.once))


@method("session.open", needs=READ, queued=True, read_only=True, finishes_later=True)
def open_session(call: Call, params: OpenParams) -> Awaitable[Opened]:
    """All that is needed to show a session, as of one moment. Subscribe from its `seq` to follow it."""
    history_of = partial(call.history, form=params.attachments, marks=params.marks)
    return opening.open_session(partial(call.post, params.session_id), history_of, params.limit)


@method("session.peek", needs=READ, queued=True, read_only=True)
def peek(call: Call, params: OfSession) -> Awaitable[Peeked]:
    """A session's exact summary, `seq`, turn and projections. Unlike `session.open` it writes nothing."""
    return call.post(params.session_id, opening.peek)


@method("session.append", needs=WRITE, queued=True, errors=[TurnOpen, TurnClosed])
def append(call: Call, params: AppendParams) -> Awaitable[Written]:
    """Store events as one commit: all of them or none.

    `seq` is that of the last event stored. An event that needs an idle session gets `turn_open` during a turn, and one
    whose turn is not open gets `turn_closed`.
    """
    events = [accept_event(event, index) for index, event in enumerate(params.events)]
    ids = [event.data.message.id for event in events if type(event.data) in TURN_MESSAGES]
    ids += [event.data.message_id for event in events if type(event.data) is Chunk]
    return call.write(params, partial(append_events, events), ids)


@method("session.events", needs=READ, read_only=True)
async def events(call: Call, params: EventsParams) -> StoredEvents:
    """The log itself, a page at a time. `damage` says why, if it ends before the log does.

    It gives the events with `afterSeq < seq < beforeSeq` that have one of the `types`, oldest first or `newest` first.
    """
    log, index = await call.find(params.session_id), call.gateway.index
    attachments = call.attachments(log, params.attachments)
    if params.types or params.newest or params.before_seq is not None:
        before = MAX_INT if params.before_seq is None else params.before_seq
        wanted = EventFilter(params.types and set(params.types), params.after_seq, before, params.newest, params.limit)
        read = partial(read_stretches, index, log, attachments, wanted, await find_stretches(index, log, wanted))
    else:
        read = partial(read_events, index, log, attachments, params.after_seq, params.limit)
    async with call.gateway.budget.log_reads.slot(call.caller.scope, params.session_id):
        page = await read()
    return StoredEvents(list(map(Raw, page.lines)), page.has_more, Damage.of(page.fault) if page.fault else UNSET)


@method("session.update", needs=CHAT, queued=True)
def update_session(call: Call, params: UpdateParams) -> Awaitable[OneSession]:
    """Set the given fields and leave the rest. A null `title` goes back to the first prompt.

    A null `cwd` clears it. `meta` sets all of it, whereas `mergeMeta` sets only its own keys, and removes null ones.
    """
    if params.meta is not UNSET and params.merge_meta is not UNSET:
        raise InvalidParams("give `meta` or `mergeMeta`, not both - at `$.mergeMeta`")
    data = SessionUpdate(params.title, params.cwd, params.pinned, params.archived, params.tags, params.meta)
    return call.post(params.session_id, partial(update, data, params.merge_meta or {}))
