"""Reads all of a history, so that the gateway and this process seldom wait for each other."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from .._client import Client
from .._errors import Damaged
from ._layout import Json
from ._messages import one_result_each

_Value = TypeVar("_Value")
_PAGE = 350  # The gateway takes longer over a page of more than 256 KiB.
_STEPS_TO_SEND = 6  # A request passes through several tasks, and each needs a step of the event loop.


async def read_history(
    client: Client, session_id: str, seq: int, likely_count: int, convert: Callable[[Json], Awaitable[_Value]]
) -> dict[str, _Value]:
    """What `convert` makes of each message, by id and oldest first. There is one message for each of LangChain's."""

    async def from_one_end(count: float, *, oldest: bool) -> dict[str, _Value]:
        def ask(**where: Any) -> asyncio.Task[Any]:
            return asyncio.create_task(client.history_page(session_id, limit=int(min(count, _PAGE)), **where))

        pages: list[dict[str, _Value]] = []
        coming: asyncio.Task[Any] | None = ask(as_of_seq=seq, oldest=oldest)
        try:
            while coming:
                page, coming = await coming, None
                if "damage" in page:  # A graph must not take a part of the thread for the whole.
                    raise Damaged(f"Session {session_id!r} is damaged: {page['damage']['cause']}")
                count -= len(page["items"])
                if count and (cursor := page["newerCursor" if oldest else "olderCursor"]):
                    coming = ask(cursor=cursor)
                    for _ in range(_STEPS_TO_SEND):  # The request should go out before converting holds up the loop.
                        await asyncio.sleep(0)
                messages = (part for item in page["items"] for part in one_result_each(item["message"]))
                pages.append({message["id"]: await convert(message) for message in messages})
        finally:
            if coming:
                coming.cancel()
        return {id: value for values in (pages if oldest else reversed(pages)) for id, value in values.items()}

    if likely_count > _PAGE:
        # A page's cursor is known only once it is parsed, so we read from both ends to keep the gateway busy meanwhile.
        half = likely_count // 2 + 1
        older, newer = await asyncio.gather(from_one_end(half, oldest=True), from_one_end(half, oldest=False))
        if not older.keys().isdisjoint(newer):  # Otherwise the count was too low, and the middle is missing.
            return older | newer
    return await from_one_end(math.inf, oldest=True) if seq >= 0 else {}
