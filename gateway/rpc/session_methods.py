"""Methods that make, open, change and list sessions."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Annotated, Any, TypedDict

from msgspec import UNSET, Meta, Raw, UnsetType

from gateway.rpc.table import Call, Guarded, Limit, NoParams, OfSession, Seq, method
from gateway.sessions.actor import Actor, Write
from gateway.sessions.commit import Commit
from gateway.sessions.summary import SessionList, Summary, summarise_live
from persistence.errors import Conflict, Gone, NotFound, StorageError, TurnClosed, TurnOpen
from persistence.schema.events import (
    Chunk,
    ChunkKind,
    EndSeed,
    LegacyImport,
    NewEvent,
    SessionUpdate,
    TurnMessage,
    accept_event,
)
from persistence.schema.header import new_header
from persistence.schema.messages import NewMessage, new_id
from persistence.schema.shapes import Id, Object, Shape, Time, Title, build
from projections.catalog import Entry, Filters
from projections.folds.history_marks import HISTORY_MARKS
from projections.folds.turn import TURN, Turn
from projections.history import Damage, Page
from projections.listing import folded_listing


class Written(TypedDict):
    seq: int


class OneSession(Shape):
    session: Summary


class Imported(OneSession):
    seq: int


class Peeked(Imported):
    turn: int
    projections: dict[str, Any]


class DraftText(Shape):
    message_id: str
    kind: ChunkKind
    text: str


class Opened(Peeked):
    drafts: list[DraftText]
    history: Page


class StoredEvents(Shape):
    events: list[Raw]
    has_more: bool
    damage: Damage | UnsetType = UNSET


class Status(Shape):
    version: str
    sessions: int
    live: int
    pending: int
    pending_rows: int
    model: str | None


class ListParams(Shape):
    limit: Limit = 50
    cursor: str | None = None
    cwd: str | None = None
    hide_blank: bool = False
    archived: bool = False
    pinned: bool | None = None
    tag: str | None = None


class CreateParams(Shape, kw_only=True):
    session_id: Id | None = None
    cwd: str | None = None
    title: Title | None = None
    meta: Object | None = None
    created_at: Time | None = None
    parent_session_id: Id | None = None


class ImportParams(CreateParams):
    source: Object
    messages: list[NewMessage]
    goal: Object | UnsetType = UNSET
    model_ref: str | UnsetType = UNSET
    model_identity: str | UnsetType = UNSET
    once: Id | None = None


class OpenParams(OfSession):
    limit: Limit = 50


class AppendParams(Guarded):
    events: Annotated[list[NewEvent], Meta(min_length=1)]


class EventsParams(OfSession):
    after_seq: Seq = -1
    limit: Limit = 1000


class UpdateParams(SessionUpdate, kw_only=True):
    session_id: Id


@method("gateway.status", read_only=True)
async def status(call: Call, params: NoParams) -> Status:
    """The version, the model, and counts of sessions: all, those with an actor, and those whose indexes are behind.

    These are `sessions`, `live` and `pending`. `pendingRows` counts those whose row in the list may not be exact yet.
    """
    gateway = call.gateway
    model = gateway.settings.model.name if gateway.settings.model else None
    sessions, pending, rows = await gateway.backend.counts(call.caller.scope)
    return Status(version("sessiongate"), sessions, gateway.live.count(call.caller.scope), pending, rows, model)


@method("session.list", read_only=True)
async def list_sessions(call: Call, params: ListParams) -> SessionList:
    """A page of sessions, most recently prompted first. Filters apply before paging.

    `archived: true` gives archived sessions alone.
    """
    filters = Filters(call.caller.scope, params.archived, params.cwd, params.pinned, params.tag)
    return await call.gateway.backend.page(filters, params.limit, params.cursor, hide_blank=params.hide_blank)


@method("session.create", queued=True, errors=[Conflict])
def create(call: Call, params: CreateParams) -> Awaitable[OneSession]:
    """Make a session. The same id again returns it unchanged, or is a `conflict` if it comes with another `cwd`."""

    async def task(actor: Actor) -> OneSession:
        await _create_or_match(call, actor, params, lambda commit: _label(commit, params))
        return OneSession(summary_of(actor))

    return call.post(params.session_id or new_id(), task)


@method("session.import", queued=True, errors=[NotFound, Conflict, TurnOpen])
def import_session(call: Call, params: ImportParams) -> Awaitable[Imported]:
    """Make a session from whole messages, and record where they came from. An id with messages is a `conflict`.

    `once` names the source: if a session imported under that name has since been deleted, the answer is `not_found`.
    During a turn, the answer is `turn_open`.
    """
    messages = [message.complete() for message in params.messages]
    data = build(LegacyImport, messages, params.source, params.goal, params.model_ref, params.model_identity)

    def decide(commit: Commit) -> None:
        _label(commit, params)
        commit.edit(data)

    async def task(actor: Actor) -> Imported:
        async with imported_once(actor, params.once):
            return await store(actor)

    async def store(actor: Actor) -> Imported:
        if not await _create_or_match(call, actor, params, decide):
            seq = actor.writable().seq
            if HISTORY_MARKS.of(actor.writable().states).filled:
                page = await call.gateway.history.page(actor.require(), 1)
                if page.items or page.status != "ready":
                    raise Conflict(f"session {actor.session_id!r} already has messages")
            await actor.commit(Write(decide, base_seq=seq))
        return Imported(summary_of(actor), actor.writable().seq)

    return call.post(params.session_id or new_id(), task)


@method("session.open", queued=True, read_only=True)
def open_session(call: Call, params: OpenParams) -> Awaitable[Opened]:
    """All that is needed to show a session, as one consistent cut. Subscribe from its `seq` to follow it."""

    async def task(actor: Actor) -> tuple[Entry, Peeked, Turn]:
        cold = not actor.used

        def mark(commit: Commit) -> None:
            if cold and commit.seq > HISTORY_MARKS.of(commit.states).seeded:
                commit.add(EndSeed())

        if not actor.require().listing.fault:
            with suppress(StorageError):
                await actor.commit(Write(mark))
        return actor.require(), await _peek(actor), _turn(actor)

    async def finish(cut: Awaitable[tuple[Entry, Peeked, Turn]]) -> Opened:
        while True:
            entry, state, turn = await cut
            with suppress(Gone):
                page = await call.gateway.history.page(entry, params.limit, as_of=state.seq)
                break
            cut = call.post(params.session_id, task)  # The log may only have been compacted or repaired.
        drafts = [DraftText(d.message_id, d.kind, d.text) for d in turn.open.drafts] if turn.open else []
        return Opened(state.session, state.seq, state.turn, state.projections, drafts, page)

    return finish(call.post(params.session_id, task))


@method("session.peek", queued=True, read_only=True)
def peek(call: Call, params: OfSession) -> Awaitable[Peeked]:
    """A session's exact summary, `seq`, turn and projections. Unlike `session.open` it writes nothing."""
    return call.post(params.session_id, _peek)


@method("session.append", queued=True, errors=[TurnOpen, TurnClosed])
def append(call: Call, params: AppendParams) -> Awaitable[Written]:
    """Store events as one commit: all of them or none.

    `seq` is that of the last event stored. An event that needs an idle session gets `turn_open` during a turn, and one
    whose turn is not open gets `turn_closed`.
    """
    events = [accept_event(event, f"$.events[{index}]") for index, event in enumerate(params.events)]
    ids = [event.data.message.id for event in events if isinstance(event.data, TurnMessage)]
    ids += [event.data.message_id for event in events if isinstance(event.data, Chunk)]

    def decide(commit: Commit) -> Written:
        for event in events:
            commit.add_sent(event)
        return {"seq": commit.seq}

    return call.write(params, decide, ids)


@method("session.events", read_only=True)
async def events(call: Call, params: EventsParams) -> StoredEvents:
    """The log itself, a page at a time. `damage` says why, if it ends before the log does."""
    entry = await call.entry(params.session_id)
    page = await call.gateway.backend.read_events(entry, params.after_seq, params.limit)
    return StoredEvents(list(map(Raw, page.lines)), page.more, Damage(page.fault.cause) if page.fault else UNSET)


@method("session.update", queued=True)
def update(call: Call, params: UpdateParams) -> Awaitable[OneSession]:
    """Set the given fields and leave the rest. A null `title` goes back to the first prompt.

    A null `cwd` clears it.
    """
    data = SessionUpdate(params.title, params.cwd, params.pinned, params.archived, params.tags, params.meta)

    async def task(actor: Actor) -> OneSession:
        await actor.commit(Write(lambda commit: None if data == SessionUpdate() else commit.add(data)))
        return OneSession(summary_of(actor))

    return call.post(params.session_id, task)


@asynccontextmanager
async def imported_once(actor: Actor, key: str | None) -> AsyncIterator[None]:
    """Around an import: refuses one whose session was deleted here, and leaves a receipt for one that succeeds."""
    if key and actor.entry is None and await actor.backend.has_receipt(actor.name, key):
        raise NotFound(f"session {actor.session_id!r} was imported before, and has been deleted here")
    yield
    if key:
        await actor.backend.add_receipt(actor.name, key)


async def _create_or_match(call: Call, actor: Actor, params: CreateParams, decide: Callable[[Commit], None]) -> bool:
    """True if the session is new, and so has had `decide` for its first commit."""
    if actor.entry is None:
        created_at = actor.services.clock() if params.created_at is None else params.created_at
        header = new_header(actor.session_id, created_at, params.cwd, params.parent_session_id, call.caller.owner)
        if await actor.create(header, decide):
            return True
    if params.cwd not in (None, actor.writable().header.cwd, actor.require().listing.cwd):
        raise Conflict(f"session {actor.session_id!r} already exists, with the cwd {actor.require().listing.cwd!r}")
    return False


def _label(commit: Commit, params: CreateParams) -> None:
    if params.title or params.meta:
        commit.add(SessionUpdate(title=params.title or UNSET, meta=params.meta or UNSET))


def summary_of(actor: Actor) -> Summary:
    return summarise_live(actor.require().listing, actor.services)


def _turn(actor: Actor) -> Turn:
    return TURN.of(actor.readable().states)


async def _peek(actor: Actor) -> Peeked:
    ledger, fault = actor.readable(), actor.require().listing.fault
    if fault and fault.total:
        raise fault.error()
    await ledger.fold_new_units()
    views = actor.services.registry.views(ledger.states) if ledger.header.identity else {}
    # The entry may have heard of another replica's commits, which lie beyond this cut.
    listing = actor.require().listing if fault else folded_listing(ledger.header, ledger.states, None)
    return Peeked(summarise_live(listing, actor.services), ledger.seq, _turn(actor).number, views)
