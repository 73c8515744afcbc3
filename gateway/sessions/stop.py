"""Stopping a turn."""

from functools import partial

from gateway.sessions.commit import Commit
from gateway.sessions.state import SessionState
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.schema.events import TurnEnd
from persistence.schema.shapes import Shape
from projections.folds.turn import TURN


class Stopped(Shape):
    seq: int
    stopped: bool


def stop_turn(number: int | None, commit: Commit, discard: list[str] | None = None) -> Stopped:
    """With a `number`, only that turn is stopped."""
    stopping = commit.turn.open is not None and number in (None, commit.turn.number)
    if stopping:
        commit.close_turn(TurnEnd("cancelled"), discard)
    return Stopped(commit.seq, stopping)


async def stop_and_discard(number: int | None, writer: Writer) -> Stopped:
    def decide(state: SessionState, seen: int, added: list[str], commit: Commit) -> Stopped | None:
        return stop_turn(number, commit, added) if writer.state is state and state.seq == seen else None

    stopped: Stopped | None = None
    while stopped is None:  # Another replica may add to the turn while its ids are being listed.
        state = writer.writable()
        seen, turn = state.seq, TURN.of(state.states).open
        added = await state.ids_new_since(turn.start_seq) if turn else []
        stopped = await writer.commit(Write(partial(decide, state, seen, added)))
    return stopped
