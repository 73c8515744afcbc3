"""Subscriptions.

Each has a WebSocket of its own, which is read only as fast as the subscriber asks. So a slow one holds up nobody, and
its backlog stays in the gateway's log instead of in memory here.
"""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, cast

import aiohttp

from ._errors import NotFound, Overloaded, Unreachable, error_of, result_of
from ._link import Backoff, Link, encode
from ._methods import Methods
from .types import Event, ListChange


async def follow_session(
    client: Methods, link: Link, session_id: str, seq: int, attachments: str | None, log_id: str | None
) -> AsyncGenerator[Event, None]:
    time, resumed = None, False
    options = {"attachments": attachments} if attachments else {}

    def request() -> bytes:
        return encode("session.subscribe", {"sessionId": session_id, "afterSeq": seq, **options})

    async with aclosing(_notifications(link, request)) as notifications:
        async for method, params in notifications:
            if method is None:
                # A redaction keeps every `seq` and time, so only the id shows one that happened while we were away.
                if log_id not in (None, params.get("logId")):
                    raise NotFound(f"the log of session {session_id!r} was replaced")
                if resumed and seq >= 0:
                    await _check_log(client, session_id, seq, time)
                log_id, resumed = params.get("logId"), True
            elif method == "session.committed":
                for event in params["events"]:
                    seq, time = event["seq"], event["time"]
                    yield event


async def follow_list(link: Link) -> AsyncGenerator[ListChange, None]:
    async with aclosing(_notifications(link, lambda: encode("list.subscribe", {}))) as notifications:
        async for method, params in notifications:
            yield cast(ListChange, {"type": method.removeprefix("list."), **params} if method else {"type": "reset"})


async def _check_log(client: Methods, session_id: str, seq: int, time: int | None) -> None:
    """Raise if the log was repaired or recreated while we were disconnected, since `seq` then names another event."""
    page = await client.session_events(session_id, after_seq=seq - 1, limit=1)
    if not (time in (None, page["events"][0]["time"]) if page["events"] else "damage" in page):
        raise NotFound(f"the log of session {session_id!r} was replaced")


async def _notifications(link: Link, request: Callable[[], bytes]) -> AsyncGenerator[tuple[str | None, Any], None]:
    """Each notification's method and parameters. A method of None marks a new connection, and has the result."""
    backoff = Backoff(link.retry_for)
    while True:
        try:
            async with await link.socket() as socket:
                try:
                    await socket.send_str(request().decode())
                except (aiohttp.ClientError, OSError) as error:
                    raise Unreachable(f"lost the connection to the gateway: {error}") from None
                while (frame := await socket.receive()).type is aiohttp.WSMsgType.TEXT:
                    message = json.loads(frame.data)
                    method, params = message.get("method"), message.get("params")
                    if method is None:
                        params = result_of(message)
                    elif method == "session.closed":
                        raise error_of(params["kind"], params["message"])
                    backoff.reset()
                    yield method, params
            raise Unreachable("lost the connection to the gateway")
        except (Unreachable, Overloaded):
            if not link.closed and not await backoff.wait():
                raise
