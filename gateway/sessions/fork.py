"""Copying the start of one session into a new one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import aclosing

from msgspec import UNSET
from msgspec.structs import replace

from gateway.caller import Caller
from gateway.sessions.actors import Actors
from gateway.sessions.state import SessionState
from gateway.sessions.summary import OneSession
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Conflict, SessionError, TurnOpen
from persistence.names import name_of
from persistence.schema.events import Annotate, Event, SessionUpdate, TurnEnd, TurnStart
from persistence.schema.header import Header, new_header
from persistence.schema.shapes import now_ms
from projections.folds.labels import LABELS
from projections.folds.origin import ORIGIN, ORIGIN_EVENT, ORIGIN_TYPES
from projections.folds.turn import TURN


def fork(actors: Actors, caller: Caller, source_id: str, fork_id: str, at_seq: int | None) -> Awaitable[OneSession]:
    """Both actors get their request now, so that calls sent behind this one find the fork."""
    in_use = Conflict(f"the session id {fork_id!r} is in use")
    if name_of(fork_id) == name_of(source_id):
        raise in_use
    paused: asyncio.Future[Writer] = asyncio.get_running_loop().create_future()
    copied = asyncio.Event()

    async def pause(source: Writer) -> None:
        await source.commit(Write(lambda commit: None))  # This closes a turn that has timed out.
        paused.set_result(source)
        await copied.wait()

    async def copy(writer: Writer) -> OneSession:
        await asyncio.wait([paused, pausing], return_when=asyncio.FIRST_COMPLETED)
        if not paused.done():
            pausing.result()  # This raises whatever kept the source from pausing.
        if writer.state:
            raise in_use
        source = paused.result().writable()
        now = now_ms()
        now += now == ORIGIN.of(source.states).began_at  # A fork is known by being younger than its first event.
        header = new_header(fork_id, now, source.listing.cwd, source.header.id, caller.owner)
        through = _fork_point(source, at_seq)
        late = await _annotations_in_open_turn(source, through) if at_seq is None else ()
        async with writer.stage(header, _forked_events(source, through, late, header)) as staged:
            await source.log.refresh()
            if source.log.gone:  # If another replica purged it meanwhile, its attachments may have gone with it.
                raise source.log.gone_error()
            copied.set()
            await writer.publish(staged)
        return OneSession(await writer.summary())

    pausing = actors.post(source_id, pause, caller.scope)
    try:
        made = actors.post(fork_id, copy, caller.scope)
    except SessionError:
        copied.set()
        raise
    made.add_done_callback(lambda _: copied.set())
    return asyncio.shield(made)


def _fork_point(source: SessionState, at_seq: int | None) -> int:
    turn = TURN.of(source.states)
    finished = turn.open.start_seq - 1 if turn.open else source.seq
    if at_seq is None:
        return finished
    if at_seq > source.seq:
        raise Conflict(f"atSeq is {at_seq}, but the log ends at {source.seq}")
    if at_seq > finished:
        raise TurnOpen(f"seq {at_seq} is in turn {turn.number}, which is still open")
    return at_seq


async def _annotations_in_open_turn(source: SessionState, after: int) -> Iterable[Event]:
    """A fork leaves an open turn out, but not what was meanwhile put on the messages before it."""
    latest = {event.data.message_id: event async for event in source.events(after) if isinstance(event.data, Annotate)}
    for id in await source.ids_new_since(after) if latest else ():
        latest.pop(id, None)
    return latest.values()


async def _forked_events(
    source: SessionState, through: int, late: Iterable[Event], header: Header
) -> AsyncIterator[Event]:
    """The source's events through one seq and the rest of its turn, and then the `late` ones."""
    labels, origin, seq, in_turn = LABELS.initial, ORIGIN.initial, -1, False
    async with aclosing(source.events()) as events:
        async for event in events:
            if event.seq > through and not (in_turn and not isinstance(event.data, TurnStart)):
                break
            if isinstance(event.data, TurnStart | TurnEnd):
                in_turn = isinstance(event.data, TurnStart)
            elif isinstance(event.data, SessionUpdate):
                labels = LABELS.fold(labels, event)
            if event.type in ORIGIN_TYPES:
                origin = ORIGIN.fold(origin, event)
            seq, event.op = event.seq, UNSET  # An opId belongs to the session that it was sent to.
            yield event
    for event in late:
        yield replace(event, seq=(seq := seq + 1), op=UNSET)
    now = header.created_at
    if origin.parent_and_relation(header) != (header.parent_session, "fork"):  # Perhaps nothing was copied.
        seq, data = seq + 1, {"sessionId": header.id, "relation": "fork"}
        yield Event(type=ORIGIN_EVENT, seq=seq, time=now, data=data, ignorable=True)
    if labels.pinned or labels.archived:
        yield Event(type=SessionUpdate.TYPE, seq=seq + 1, time=now, data=SessionUpdate(pinned=False, archived=False))
