"""Writes that depend on what the history holds. A commit does no I/O, so that is read first and made into a plan."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gateway.sessions.budget import Budget
from gateway.sessions.commit import Commit
from gateway.sessions.reads import PagesInTurns
from gateway.sessions.state import SessionState
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Op, Write
from persistence.errors import Overloaded, SessionError
from projections.folds.history_marks import HISTORY_MARKS
from projections.index import View

_ATTEMPTS = 100

Planner = Callable[[View], Awaitable[Write]]


class _NeedsPlan(SessionError):
    """There is no plan yet, or the history has changed since it was made."""


@dataclass
class _Plan:
    write: Write
    state: SessionState
    seq: int  # at which the history was read

    def is_stale(self, writer: Writer, commit: Commit) -> bool:
        if writer.state is not self.state or HISTORY_MARKS.of(self.state.states).changed > self.seq:
            return True
        # Closing a timed-out turn in the same group of writes may add messages that the plan did not see.
        return commit.seq - len(commit.events) != self.state.seq


async def commit_plan(planner: Planner, op: Op | None, base_seq: int | None, budget: Budget, writer: Writer) -> Any:
    """For an idle session. The first attempt has no plan, so a repeated opId or a failed guard costs no reading."""

    def decide(plan: _Plan | None, commit: Commit) -> Any:
        commit.check_idle()
        if plan is None or plan.is_stale(writer, commit):
            raise _NeedsPlan
        return plan.write.decide(commit)

    async def plan_at(seq: int, view: View) -> Write:
        if view.listing.fault:
            raise view.listing.fault.error()
        return await planner(view._replace(seq=seq))

    write = Write(partial(decide, None), op=op, base_seq=base_seq)
    for _ in range(_ATTEMPTS):
        try:
            return await writer.commit(write)
        except _NeedsPlan:
            state = writer.writable()
        planned = await PagesInTurns(writer.index, budget).read(state.log, partial(plan_at, seq := state.seq))
        write = replace(write, decide=partial(decide, _Plan(planned, state, seq)), ids=planned.ids)
    raise Overloaded(f"other replicas keep writing to session {writer.session_id!r} first; try again shortly")
