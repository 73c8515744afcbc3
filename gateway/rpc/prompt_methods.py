"""The operator's methods by which workers find and take every owner's waiting prompts."""

from functools import partial
from typing import Annotated

from msgspec import Meta

from gateway.access import OPERATOR
from gateway.rpc.table import Call, Limit, OfSession, method
from gateway.sessions.waiting_prompts import Claimed, WaitingPrompt, claim
from persistence.names import scope_of_owner
from persistence.schema.shapes import Id, Positive, Shape


class PromptListParams(Shape):
    limit: Limit = 10
    wait_ms: Annotated[int, Meta(ge=0, le=60_000)] = 0


class PromptList(Shape):
    items: list[WaitingPrompt]


class ClaimParams(OfSession):
    log_id: str
    turn: Positive
    claim_id: Id
    owner: Annotated[str, Meta(min_length=1)] | None = None


@method("prompt.list", needs=OPERATOR, read_only=True)
async def list_prompts(call: Call, params: PromptListParams) -> PromptList:
    """The oldest prompts and retries that nobody has begun to answer, of every owner and of none.

    If there are none, it waits up to `waitMs` for one.
    """
    return PromptList(await call.gateway.waiting_prompts.wait_for_some(params.limit, params.wait_ms / 1000))


@method("prompt.claim", needs=OPERATOR)
async def claim_prompt(call: Call, params: ClaimParams) -> Claimed:
    """Take a prompt that `prompt.list` gave. `claimed` is false if it is no longer waiting.

    Only one claim succeeds. Make up a `claimId` for each, and send the same one again if the answer is lost.
    """
    operation = partial(claim, params.log_id, params.turn, params.claim_id)
    claimed: Claimed = await call.gateway.actors.post(params.session_id, operation, scope_of_owner(params.owner))
    return claimed
