"""Writes that depend on what the history holds. That is read first, and made into a plan."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.sessions.budget import Budget
from gateway.sessions.commit import Commit
from gateway.sessions.read_first import MustRead, commit_after_reading
from gateway.sessions.reads import PagesInTurns
from gateway.sessions.state import SessionState
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Op, Write
from projections.folds.history_marks import HISTORY_MARKS
from projections.index import View

Planner = Callable[[View], Awaitable[Write]]


async def commit_plan(planner: Planner, op: Op | None, base_seq: int | None, budget: Budget, writer: Writer) -> Any:
    """For an idle session. The first attempt has no plan, so a repeated opId or a failed guard costs no reading."""

    def without_plan(commit: Commit) -> None:
        commit.check_idle()
        raise MustRead

    async def plan_at(seq: int, view: View) -> Write:
        if view.listing.fault:
            raise view.listing.fault.error()
        return await planner(view._replace(seq=seq))

    async def read(state: SessionState) -> Write:
        plan = await PagesInTurns(writer.index, budget).read(state.log, partial(plan_at, seq := state.seq))
        return Write(partial(decide, plan, state, seq), plan.ids, op, base_seq)

    def decide(plan: Write, state: SessionState, read_at: int, commit: Commit) -> Any:
        commit.check_idle()
        # Closing a timed-out turn in the same group of writes may add messages that the plan did not see.
        if HISTORY_MARKS.of(state.states).changed > read_at or commit.seq - len(commit.events) != state.seq:
            raise MustRead
        return plan.decide(commit)

    with suppress(MustRead):
        return await writer.commit(Write(without_plan, op=op, base_seq=base_seq))
    return await commit_after_reading(read, writer)
