"""The requests for permission of the last turn."""

import msgspec

from persistence.schema.events import ApprovalAnswer, ApprovalRequest, Event, TurnEnd, TurnStart
from projections.registry import Unit

MAX_WAITING = 100  # This bounds the state, which every checkpoint saves. As many answers are kept.


class Approvals(msgspec.Struct, frozen=True, array_like=True):
    waiting: tuple[ApprovalRequest, ...] = ()
    answers: dict[str, str | None] = {}  # the chosen option by the request's id, or None if it was withdrawn


def _fold(state: Approvals, event: Event) -> Approvals:
    data = event.data
    if isinstance(data, ApprovalRequest):
        return Approvals((*state.waiting, data)[:MAX_WAITING], state.answers)
    if isinstance(data, ApprovalAnswer):
        waiting = tuple(one for one in state.waiting if one.id != data.approval_id)
        answers = [*state.answers.items(), (data.approval_id, data.option_id or None)]
        return state if waiting == state.waiting else Approvals(waiting, dict(answers[-MAX_WAITING:]))
    if isinstance(data, TurnEnd):
        return Approvals((), state.answers | {one.id: None for one in state.waiting})
    return Approvals()


_TYPES = {ApprovalRequest.TYPE, ApprovalAnswer.TYPE, TurnStart.TYPE, TurnEnd.TYPE}
APPROVALS = Unit("turnApprovals", 1, Approvals(), _fold, Approvals, _TYPES, None)
