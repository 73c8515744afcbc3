"""The rules for asking a person's permission, and for answering. No I/O."""

from persistence.errors import Conflict, InvalidParams, NotFound
from persistence.schema.events import ApprovalAnswer, ApprovalRequest, encode
from projections.folds.approvals import MAX_WAITING, Approvals

_REQUEST_BYTES = 16 * 1024


def check_request(approvals: Approvals, request: ApprovalRequest) -> None:
    if request.id in approvals.answers or any(one.id == request.id for one in approvals.waiting):
        raise Conflict(f"this turn already has an approval {request.id!r}")
    if len(approvals.waiting) >= MAX_WAITING:
        raise InvalidParams(f"{MAX_WAITING} approvals are already waiting")
    if len(encode(request)) > _REQUEST_BYTES:
        raise InvalidParams(f"an approval may take {_REQUEST_BYTES} bytes; put the details in its tool call")


def check_answer(approvals: Approvals, answer: ApprovalAnswer) -> None:
    if not answer.option_id:  # A withdrawal may cross with a person's answer, and is then ignored.
        return
    id = answer.approval_id
    if id in approvals.answers:
        first = approvals.answers[id]
        raise Conflict(f"the approval {id!r} " + (f"was already answered {first!r}" if first else "no longer waits"))
    request = next((one for one in approvals.waiting if one.id == id), None)
    if request is None:
        raise NotFound(f"no approval {id!r} is waiting")
    if answer.option_id not in (options := [option.id for option in request.options]):
        raise InvalidParams(f"{answer.option_id!r} is not an option of this approval, which has {', '.join(options)}")
