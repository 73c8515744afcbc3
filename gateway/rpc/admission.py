"""Letting a large request into memory: it waits for a slot in the lane for its cost, and is then checked in steps."""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from gateway.rpc.requests import Checked, CheckedRequest, Pace, check_large, cost_of_large, decode
from gateway.sessions.budget import Budget
from persistence.errors import SessionError
from persistence.spool import whole

_ONE_STEP_COST = 2**20  # This much is checked in a few milliseconds, and steps would only make it slower.
_MANY_VALUES_COST = 4 * 2**20
_LONGEST_WITHOUT_COLLECTING_SECONDS = 20


async def admit(
    budget: Budget, scope: str, connection: str, size: int, load: Callable[[], Awaitable[bytes]], held: AsyncExitStack
) -> CheckedRequest:
    """`load` brings the body into memory. `held` keeps the request's slot, until its calls have been answered."""
    lane = budget.lane_for_request(size)
    await held.enter_async_context(lane.slot(scope, connection))
    pace = Pace()
    body = await load()
    await pace.step()
    try:
        cost = await cost_of_large(body)
        if budget.lane_for_request(cost) is not lane:
            waiting = budget.spools.hold(scope, body)
            del body
            await held.aclose()
            await held.enter_async_context(budget.lane_for_request(cost).slot(scope, connection))
            body = whole(waiting)
            del waiting
        if cost - size > _MANY_VALUES_COST:
            held.callback(_pause_collecting())
        pace = Pace()
        request = decode(body)
    except SessionError as error:
        return Checked(None, error=error.with_traceback(None))
    text = body if cost <= _ONE_STEP_COST else None
    del body
    await pace.step()
    return await check_large(request, pace, text)


def _pause_collecting() -> Callable[[], None]:
    """Python would search a request's millions of objects for cycles again and again, and take longer than decoding."""

    def resume() -> None:
        timer.cancel()
        gc.enable()

    gc.disable()
    timer = asyncio.get_running_loop().call_later(_LONGEST_WITHOUT_COLLECTING_SECONDS, resume)
    return resume
