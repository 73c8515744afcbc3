"""Putting an agent's request for permission to a person, through the log."""

import asyncio

from acp import schema

from gateway.runners.agents.blocks import id_from
from gateway.runners.turn import RunningTurn
from gateway.runners.well_formed import well_formed
from persistence.errors import SessionError
from persistence.schema.events import ApprovalAnswer, ApprovalOption, ApprovalRequest
from persistence.schema.messages import new_id
from projections.folds.approvals import APPROVALS

_TITLE_LENGTH = 500


async def ask_for_approval(
    turn: RunningTurn, call_id: str, title: str, options: list[schema.PermissionOption], given_up: asyncio.Event
) -> schema.PermissionOption | None:
    """The option that was chosen on any replica, or None if none was before `given_up` was set."""
    by_id = {id_from(option.option_id): option for option in options}
    if not by_id:
        return None
    offered = [ApprovalOption(id, _shortened(option.name), option.kind) for id, option in by_id.items()]
    request = ApprovalRequest(new_id(), _shortened(title), offered, call_id)
    turn.add(request)
    answer, giving_up = asyncio.ensure_future(_answer(turn, request.id)), asyncio.ensure_future(given_up.wait())
    try:
        await asyncio.wait([answer, giving_up], return_when=asyncio.FIRST_COMPLETED)
        return by_id.get(answer.result() or "") if answer.done() else None
    except asyncio.CancelledError:  # The agent has taken its question back.
        if not given_up.is_set():
            turn.add(ApprovalAnswer(request.id))
        raise
    finally:
        answer.cancel()
        giving_up.cancel()


async def _answer(turn: RunningTurn, approval_id: str) -> str | None:
    try:
        while True:
            change = turn.next_change
            if approval_id in (answers := APPROVALS.of(await turn.states()).answers):
                return answers[approval_id]
            await change.wait()
    except SessionError:  # The session is gone.
        return None


def _shortened(text: str) -> str:
    return well_formed(text if len(text) <= _TITLE_LENGTH else text[: _TITLE_LENGTH - 1] + "…")
