"""Making a sound log of all that can still be read of a damaged one."""

from collections.abc import AsyncIterable, AsyncIterator

from msgspec import UNSET

from gateway.sessions.commit import Commit, KnownIds
from gateway.sessions.summary import OneSession
from gateway.sessions.verify import verify
from gateway.sessions.writer import Writer
from persistence.errors import Unsupported
from persistence.schema.events import Event, TurnEnd, TurnStart
from persistence.schema.header import new_header
from persistence.schema.shapes import Shape, now_ms
from persistence.store import Log
from projections.folds.turn import TURN
from projections.registry import Registry


class Loss(Shape):
    """A stretch of the original file that could not be kept."""

    offset: int
    bytes: int
    after_seq: int  # of the last event kept before it, as the original numbered it
    events: int | None  # how many are missing there; null if nothing follows to tell by
    cause: str


class Repaired(OneSession):
    repaired: bool
    kept_events: int
    lost: list[Loss]
    original: str | None  # a path within the data folder, or a place in the database


async def repair(owner: str | None, writer: Writer) -> Repaired:
    checked = await verify(writer)
    if not checked.problem:
        return Repaired(writer.summary(), False, checked.events, [], None)
    if checked.problem.kind == Unsupported.kind:
        raise Unsupported(checked.problem.cause)
    state = writer.readable()
    log, end = state.log, state.log.end
    session_id = state.header.id if state.header.identity else writer.session_id  # A hashed name does not hold the id.
    # A first pass raises Unsupported, before anything is changed, if a later release wrote beyond the damage.
    header, first_time = None, None
    async for stretch in log.salvage():
        header = header or stretch.header
        first_time = stretch.events[0].time if first_time is None and stretch.events else first_time
    header = header or new_header(session_id, now_ms() if first_time is None else first_time)
    original, salvage = await log.keep_original(), _Salvage(log)
    async with writer.stage(header.for_new_log(id=session_id, owner=owner), _with_whole_turns(salvage)) as staged:
        await writer.publish(staged, replacing=end)
    return Repaired(writer.summary(), True, salvage.kept, salvage.lost, original)


class _Salvage:
    """Iterating gives each event of each sound frame, with its original seq, and counts what is kept and lost."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.kept = 0
        self.lost: list[Loss] = []

    async def __aiter__(self) -> AsyncIterator[Event]:
        last_seq, gap = -1, None
        async for stretch in self._log.salvage():
            if stretch.fault:
                if gap is None:
                    self.lost.append(gap := Loss(stretch.offset, 0, last_seq, None, stretch.fault))
                gap.bytes = stretch.offset + stretch.size - gap.offset
            for event in stretch.events:
                missing = max(0, event.seq - last_seq - 1)
                if gap:
                    gap.events, gap = missing, None
                elif missing:
                    self.lost.append(Loss(stretch.offset, 0, last_seq, missing, "gap in seq"))
                last_seq = event.seq
                self.kept += 1
                yield event


async def _with_whole_turns(events: AsyncIterable[Event]) -> AsyncIterator[Event]:
    """The events numbered anew, with any start or end of a turn that was lost put back."""
    registry = Registry([TURN])
    states, seq = registry.initial(), -1
    async for event in events:
        commit = Commit(registry, states, KnownIds(), seq, event.time)
        turn, starts = commit.turn, isinstance(event.data, TurnStart)
        if event.turn is not UNSET and (starts or not turn.open or event.turn != turn.number):
            if turn.open:
                commit.close_turn(TurnEnd("interrupted"))
            if not starts:
                commit.add_unchecked(TurnStart.TYPE, TurnStart(), event.turn)
        if isinstance(event.data, TurnEnd):
            commit.close_turn(event.data)  # This keeps a draft whose message was lost.
        else:
            commit.add_unchecked(event.type, event.data, event.turn, event.ignorable)
        commit.events[-1].op = event.op  # Without it, a retry of this write would be stored a second time.
        states, seq = commit.states, commit.seq
        for mended in commit.events:
            yield mended
