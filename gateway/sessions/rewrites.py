"""Making a new log from an old one: a fork, or a repair. These block, and run in a thread."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from gateway.sessions.commit import Commit
from gateway.sessions.known_ids import KnownIds
from persistence.errors import Unsupported
from persistence.folder import Folder
from persistence.frames import SLICE
from persistence.names import name_of, scope_of
from persistence.reader import LogReader
from persistence.salvage import Salvage
from persistence.schema.events import Event, SessionUpdate, TurnEnd, TurnStart, encode
from persistence.schema.header import Header, new_header
from persistence.schema.messages import new_id
from projections.folds.labels import LABELS
from projections.folds.turn import TURN
from projections.registry import Registry


def write_fork(source: str, through: int, header: Header, folder: Folder, size: int | None) -> None:
    """Copy the source's events through the seq `through` and the rest of its turn."""

    def events(log: LogReader) -> Iterator[Event]:
        labels, seq, in_turn = LABELS.initial, -1, False
        for event in chain.from_iterable(batch.events for batch in log.batches()):
            if event.seq > through and not (in_turn and not isinstance(event.data, TurnStart)):
                break
            if isinstance(event.data, TurnStart | TurnEnd):
                in_turn = isinstance(event.data, TurnStart)
            elif isinstance(event.data, SessionUpdate):
                labels = LABELS.fold(labels, event)
            seq, event.op = event.seq, UNSET  # An opId belongs to the session that it was sent to.
            yield event
        if labels.pinned or labels.archived:
            reset = SessionUpdate(pinned=False, archived=False)
            yield Event(type=reset.TYPE, seq=seq + 1, time=header.created_at, data=reset)

    with LogReader(folder.path(source), size) as log:
        folder.create(header.name, header, in_frames(events(log)))


def write_repair(
    session_id: str, owner: str | None, now: int, folder: Folder, size: int | None
) -> tuple[Salvage, Path]:
    """Keep the original aside, and put in its place a new log of all that can be salvaged."""
    name = name_of(session_id, scope_of(owner))
    original = folder.set_aside(name, 0, "damaged")
    try:
        with LogReader(original) as log:
            salvage = Salvage(log)
            events = iter(salvage)
            first = next(events, None)
            header = salvage.header or new_header(session_id, first.time if first else now)
            mended = _mended(chain([first] if first else [], events))
            folder.write_log(
                folder.path(name), replace(header, id=session_id, owner=owner, log_id=new_id()), in_frames(mended)
            )
    except Unsupported:
        folder.disk.remove(original)
        raise
    return salvage, original


def in_frames(events: Iterable[Event]) -> Iterator[bytes]:
    """Lines in runs of a frame's size. For a log that is published whole, and so is all one commit."""
    held = bytearray()
    for event in events:
        line = encode(event) + b"\n"
        if held and len(held) + len(line) > SLICE:
            yield bytes(held)
            held.clear()
        held += line
    yield bytes(held)


def _mended(events: Iterable[Event]) -> Iterator[Event]:
    """The events numbered anew, with any start or end of a turn that was lost put back."""
    registry = Registry([TURN])
    states, seq = registry.initial(), -1
    for event in events:
        commit = Commit(registry, states, KnownIds(), seq, event.time)
        turn, starts = commit.turn, isinstance(event.data, TurnStart)
        if event.turn is not UNSET and (starts or not turn.open or event.turn != turn.number):
            if turn.open:
                commit.close_turn(TurnEnd("interrupted"))
            if not starts:
                commit.put(TurnStart.TYPE, TurnStart(), event.turn)
        if isinstance(event.data, TurnEnd):
            commit.close_turn(event.data)  # Keeps a draft whose message was lost.
        else:
            commit.put(event.type, event.data, event.turn, event.ignorable)
        commit.events[-1].op = event.op
        states, seq = commit.states, commit.seq
        yield from commit.events
