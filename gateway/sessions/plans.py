"""Writes that depend on what the history holds. A commit does no I/O, so that is read first and made into a plan."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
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

Plan = Callable[[View], Awaitable[Write]]


class _NeedsPlan(SessionError):
    """There is no plan yet, or the history has changed since it was made."""


async def commit_plan(plan: Plan, op: Op | None, base_seq: int | None, budget: Budget, writer: Writer) -> Any:
    """For an idle session. The first attempt has no plan, so a repeated opId or a failed guard costs no reading."""

    def decide(planned: Write | None, state: SessionState | None, seen: int, commit: Commit) -> Any:
        commit.check_idle()
        if not (planned and state and writer.state is state) or HISTORY_MARKS.of(state.states).changed > seen:
            raise _NeedsPlan
        if commit.seq - len(commit.events) != state.seq:  # A turn that timed out is being closed in the same group.
            raise _NeedsPlan
        return planned.decide(commit)

    async def plan_at(seq: int, view: View) -> Write:
        if view.listing.fault:
            raise view.listing.fault.error()
        return await plan(view._replace(seq=seq))

    write = Write(partial(decide, None, None, -1), op=op, base_seq=base_seq)
    for _ in range(_ATTEMPTS):
        try:
            return await writer.commit(write)
        except _NeedsPlan:
            state = writer.writable()
        planned = await PagesInTurns(writer.index, budget).read(state.log, partial(plan_at, state.seq))
        write = replace(write, decide=partial(decide, planned, state, state.seq), ids=planned.ids)
    raise Overloaded(f"other replicas keep writing to session {writer.session_id!r} first; try again shortly")
