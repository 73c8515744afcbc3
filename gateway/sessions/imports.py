"""Bringing a conversation in from elsewhere: as a list of messages, or as the events of an export."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec import UNSET, json
from msgspec.structs import replace

from gateway.sessions.annotations import check_imported
from gateway.sessions.commit import Commit
from gateway.sessions.create import NewSession, create_or_match
from gateway.sessions.labels import check_labels
from gateway.sessions.redaction.traces import is_redaction_of
from gateway.sessions.summary import OneSession
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Conflict, NotFound
from persistence.lanes import Lane
from persistence.names import hash_of, scope_of_name, without_scope
from persistence.schema.attachments import as_link, event_with_urls
from persistence.schema.events import Annotate, EndSeed, Event, LegacyImport, SessionUpdate, messages_written
from persistence.schema.header import Header
from persistence.schema.shapes import Shape
from projections.folds.history_marks import HISTORY_MARKS
from projections.history import History

# Given the events that are here already, or None for a new session, this yields the events to add.
NewEvents = Callable[[AsyncIterator[Event] | None], AsyncIterator[Event]]

# An import holds a thread and a whole event, which may be large. So few run at once, and only one of each owner's.
_RUNNING = Lane(4, per_owner=1)
_MARKERS_HELD = 10_000


class Imported(OneSession):
    seq: int
    log_id: str


class Stored(Shape):
    session_id: str
    messages: int = 0
    wrote: bool = False


async def import_messages(
    new: NewSession, header: Header, data: LegacyImport, once: str | None, writer: Writer
) -> Imported:
    def decide(commit: Commit) -> None:
        new.add_labels(commit)
        commit.edit(data)

    async with _imported_once(writer, once):
        if not await create_or_match(header, writer, decide):
            state = writer.writable()
            seq = state.seq
            if HISTORY_MARKS.of(state.states).filled:
                page = await History(writer.index).page(state.log, 1)
                if page.items or page.status != "ready":
                    raise Conflict(f"session {writer.session_id!r} already has messages")
            await writer.commit(Write(decide, base_seq=seq))
        return Imported(await writer.summary(), writer.writable().seq, writer.writable().header.identity)


async def import_events(header: Header, new_events: NewEvents, writer: Writer, *, again: bool) -> Stored:
    """Make the session that this header describes, or add to it. All of the events are stored, or none is."""
    check_labels(SessionUpdate(cwd=header.cwd))
    key, ids = f"export:{header.created_at}", set[str]()

    async def old_and_new() -> AsyncIterator[Event]:
        seq = state.seq if state else -1
        if state:
            async for old in state.events():
                yield old
        event = first
        while event:
            seq += 1
            if isinstance(event.data, SessionUpdate):
                check_labels(event.data)
            elif isinstance(event.data, Annotate):
                check_imported(event.data)
            ids.update(message.id for message in messages_written(event.data))
            yield event if event.seq == seq else replace(event, seq=seq, op=UNSET)  # An op's result names a seq.
            event = await anext(added, None)

    async with _RUNNING.slot(scope_of_name(writer.name)), _imported_once(writer, key, again=again):
        state = writer.writable() if writer.state else None
        if state and state.header.created_at != header.created_at:
            raise Conflict(f"another session has the id {header.id!r}; import this file into another data folder")
        added = new_events(state.events() if state else None)
        first = await anext(added, None)
        if state and not first:
            return Stored(header.id)
        async with writer.stage((state.header if state else header).for_new_log(), old_and_new()) as staged:
            await writer.publish(staged, replacing=state.end if state else None)
        return Stored(header.id, len(ids), wrote=True)


async def new_in_log(
    session_id: str, exported: AsyncIterator[Event], stored: AsyncIterator[Event] | None
) -> AsyncIterator[Event]:
    """What an exported log has after all that is here. Opening a session, on either side, is no change.

    Nor is an annotation that was made here, unless the export would overwrite it.
    An export from before a redaction is recognised, but may add nothing, because that could repeat the text.
    """

    def content(event: Event) -> bytes:
        return json.encode(
            [event.type, event.time, event.turn or None, event_with_urls(event, as_link).data], order="sorted"
        )

    async def unmatched() -> AsyncIterator[Event]:
        if theirs:
            yield theirs
        async for event in exported:
            yield event

    theirs: Event | None = None  # It has been read, and has yet to be matched.
    annotated_here = set[str]()
    if stored:
        redacted_at = None
        changes = (event async for event in exported if not isinstance(event.data, EndSeed))
        async for ours in stored:
            if not isinstance(ours.data, EndSeed):
                if not (theirs := theirs or await anext(changes, None)):
                    return
                if (here := content(ours)) == (there := content(theirs)):
                    theirs = None
                elif is_redaction_of(json.decode(here), json.decode(there)):
                    theirs, redacted_at = None, ours.seq
                elif isinstance(ours.data, Annotate):
                    annotated_here.add(ours.data.message_id)
                else:
                    raise diverged(session_id, f"they differ at seq {ours.seq}")
        if redacted_at is not None:
            if theirs or await anext(changes, None):
                raise diverged(session_id, f"seq {redacted_at} was redacted here, and the export goes further")
            return
    markers: list[Event] = []  # They are held back, so that an export which adds only markers adds nothing.
    async for event in unmatched():
        if isinstance(event.data, Annotate) and event.data.message_id in annotated_here:
            raise diverged(session_id, f"both have annotated the message {event.data.message_id!r}")
        if stored and isinstance(event.data, EndSeed) and len(markers) < _MARKERS_HELD:
            markers.append(event)
        else:
            for kept in (*markers, event):
                yield kept
            markers, stored = [], None


def diverged(session_id: str, how: str) -> Conflict:
    return Conflict(
        f"session {session_id!r} and the export have gone different ways: {how}. Nothing was changed; "
        "to keep both, fork the session, delete the original, and import with --again"
    )


@asynccontextmanager
async def _imported_once(writer: Writer, key: str | None, *, again: bool = False) -> AsyncIterator[None]:
    """Refuse an import whose session was since deleted here, and leave a receipt for one that succeeds.

    Earlier releases stored no scope in a receipt, so the hash alone counts too.
    """
    receipts, receipt = writer.store.receipts, scope_of_name(writer.name) + hash_of(f"{writer.name}.{key}")
    is_new = key and not again and writer.state is None
    if is_new and (await receipts.has(receipt) or await receipts.has(without_scope(receipt))):
        raise NotFound(f"session {writer.session_id!r} was imported before, and has been deleted here")
    yield
    if key:
        await receipts.add([receipt])
