"""What takes more than one request to the gateway: reading many pages, and waiting for its indexes."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from gateway.cli.output import progress
from gateway.remote import Remote
from gateway.session_ids import check_id
from persistence.errors import NotFound, Unreadable

LARGEST_PAGE = 1000
_POLL_SECONDS = 0.05
_STALL_SECONDS = 2
_LIST_PASSES = 3


async def read_pages(gateway: Remote, method: str, limit: int | None, cursor: str | None = None, **params: Any) -> Any:
    """Join the method's pages into one that has up to `limit` items, or all of them if that is None."""
    items: list[Any] = []
    while True:
        wanted = LARGEST_PAGE if limit is None else min(LARGEST_PAGE, limit - len(items))
        page = await gateway.call(method, limit=wanted, cursor=cursor, **params)
        items += page["items"]
        if not (cursor := page["nextCursor"]) or len(items) == limit:
            return page | {"items": items}


async def all_session_ids(gateway: Remote) -> list[str]:
    """The ids of all sessions, archived or not."""
    ids: dict[str, None] = {}
    for _ in range(_LIST_PASSES):  # A pass misses a session that moves up the list while it is being read.
        for archived in (False, True):
            listed = await read_pages(gateway, "session.list", None, archived=archived)
            ids |= {row["sessionId"]: None for row in listed["items"]}
        if len(ids) >= (await gateway.call("gateway.status"))["sessions"]:
            break
    return list(ids)


async def history_page(gateway: Remote, method: str = "history.page", /, **params: Any) -> Any:
    """A page of history. This waits for as long as the gateway is still indexing the session."""
    if (page := await gateway.call(method, **params))["status"] == "preparing":
        with progress("Indexing") as advance:
            while page["status"] == "preparing":
                advance(page["progress"])
                await asyncio.sleep(_POLL_SECONDS)
                page = await gateway.call(method, **params)
    return page


async def page_at(gateway: Remote, message_id: str, reach: tuple[int, int] | None, **params: Any) -> Any:
    """The page around a hit, with `reach` messages before and after it.

    The summary of a compaction may be only in the context. The page is then of that, and all of it if `reach` is None.
    """
    check_id(message_id, "message")
    before, after = (min(side, LARGEST_PAGE) for side in reach or (0, 0))
    try:
        return await history_page(gateway, "history.window", messageId=message_id, before=before, after=after, **params)
    except NotFound as not_in_history:
        try:
            context = await gateway.call("history.context", **params)
            at = [message["id"] for message in context["messages"]].index(message_id)
        except (ValueError, Unreadable):
            raise not_in_history from None
    messages = context["messages"][max(0, at - before) : at + after + 1] if reach else context["messages"]
    page = {"status": "ready", "seq": context["seq"], "olderCursor": None, "newerCursor": None}
    return page | {"onlyInContext": True, "items": [{"message": message} for message in messages]}


async def wait_for_index(gateway: Remote) -> None:
    """Wait until the indexes hold all that was stored before this call."""
    most = least = pending = (await gateway.call("gateway.status"))["pending"]
    if not pending:
        return  # Even a progress bar that is never shown is slow to load.
    moved = time.monotonic()
    with progress("Indexing") as advance:
        while pending and time.monotonic() - moved < _STALL_SECONDS:
            await asyncio.sleep(_POLL_SECONDS)
            if (pending := (await gateway.call("gateway.status"))["pending"]) < least:
                least, moved = pending, time.monotonic()
            advance(1 - least / most)
        if not pending:
            return
        # A gateway that is busy, or has --no-catch-up, may never finish. Reading each session makes it index that one.
        ids = await all_session_ids(gateway)
        for done, session_id in enumerate(ids):
            advance(done / len(ids))
            with suppress(NotFound, Unreadable):
                while (await gateway.call("history.page", sessionId=session_id, limit=1))["status"] == "preparing":
                    await asyncio.sleep(_POLL_SECONDS)
