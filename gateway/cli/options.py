"""What the commands share: their options, and calls that take more than one request."""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import click

from gateway.cli.connect import target_options
from gateway.cli.output import progress
from gateway.remote import Remote
from persistence.errors import NotFound, Unreadable

LARGEST_PAGE = 1000
_POLL_SECONDS = 0.05
_STALL_SECONDS = 2
_LIST_PASSES = 3

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
cursor_option = click.option("--cursor", help="Go on from where an earlier answer stopped.")


def runs(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., Any]:
    """Makes a coroutine the body of a command that takes `target`."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        asyncio.run(command(**options))

    return target_options(run)


def paging(default: int, noun: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Adds --limit and --all, and passes them on as `limit`, which is None for all."""

    def add(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option(
            "-n", "--limit", type=click.IntRange(1), metavar="N", default=default, show_default=True,
            help=f"How many {noun}.",
        )  # fmt: skip
        @click.option("--all", "everything", is_flag=True, help="No limit.")
        @functools.wraps(command)
        def with_limit(*, limit: int, everything: bool, **options: Any) -> Any:
            return command(limit=None if everything else limit, **options)

        return with_limit

    return add


async def gather(gateway: Remote, method: str, limit: int | None, cursor: str | None = None, **params: Any) -> Any:
    """As many of the method's pages as make `limit` items, joined into one."""
    items: list[Any] = []
    while True:
        wanted = LARGEST_PAGE if limit is None else min(LARGEST_PAGE, limit - len(items))
        page = await gateway.call(method, limit=wanted, cursor=cursor, **params)
        items += page["items"]
        if not (cursor := page["nextCursor"]) or len(items) == limit:
            return page | {"items": items}


async def every_id(gateway: Remote) -> list[str]:
    """Of every session, archived or not."""
    ids: dict[str, None] = {}
    for _ in range(_LIST_PASSES):  # A row that moves up while the list is paged is missed by that pass.
        for archived in (False, True):
            listed = await gather(gateway, "session.list", None, archived=archived)
            ids |= {row["sessionId"]: None for row in listed["items"]}
        if len(ids) >= (await gateway.call("gateway.status"))["sessions"]:
            break
    return list(ids)


async def ready_page(gateway: Remote, method: str = "history.page", /, **params: Any) -> Any:
    """A page of history, once it is no longer `preparing`."""
    if (page := await gateway.call(method, **params))["status"] == "preparing":
        with progress("Indexing") as advance:
            while page["status"] == "preparing":
                advance(page["progress"])
                await asyncio.sleep(_POLL_SECONDS)
                page = await gateway.call(method, **params)
    return page


async def catch_up(gateway: Remote) -> None:
    """Wait until the indexes hold all that was stored before this call."""
    most = least = pending = (await gateway.call("gateway.status"))["pending"]
    moved = time.monotonic()
    with progress("Indexing") as advance:
        while pending and time.monotonic() - moved < _STALL_SECONDS:
            await asyncio.sleep(_POLL_SECONDS)
            if (pending := (await gateway.call("gateway.status"))["pending"]) < least:
                least, moved = pending, time.monotonic()
            advance(1 - least / most)
        if not pending:
            return
        # `pending` may never reach 0: the gateway is busy, or has --no-catch-up. Reading a session indexes it.
        ids = await every_id(gateway)
        for done, session_id in enumerate(ids):
            advance(done / len(ids))
            with suppress(NotFound, Unreadable):
                while (await gateway.call("history.page", sessionId=session_id, limit=1))["status"] == "preparing":
                    await asyncio.sleep(_POLL_SECONDS)
