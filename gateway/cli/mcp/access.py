"""Reaching the sessions for one tool call at a time.

Each call connects anew. That finds a gateway which has started or moved, and leaves the data folder free in between.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gateway.cli.connect import connect
from gateway.cli.options import Target
from gateway.cli.requests import wait_for_index
from gateway.data_folder import GIVE_UP_SECONDS, WAIT_SECONDS
from gateway.remote import Remote, Unreachable

Work = Callable[[Remote], Awaitable[str]]

_CALL_SECONDS = 30
_HOLD_SECONDS = GIVE_UP_SECONDS - 3  # A call must let go of the folder before a command stops waiting for it.
_INDEX_SECONDS = 3


class Access:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._turn = asyncio.Lock()
        self._free_until = 0.0

    async def run(self, work: Work, *, catch_up: bool = False) -> str:
        """With `catch_up`, a temporary gateway gets a few seconds to index what is stored. It keeps its progress."""
        task = asyncio.create_task(self._in_turn(work, catch_up))
        try:
            return await asyncio.shield(task)
        finally:
            # The SDK cancels a call again at every await, which would break off a temporary gateway's clean-up.
            task.cancel()

    async def close(self) -> None:
        """Wait until a call that was cancelled has let go of the folder."""
        await self._turn.acquire()

    async def _in_turn(self, work: Work, catch_up: bool) -> str:
        async with self._turn, asyncio.timeout(_CALL_SECONDS):
            await asyncio.sleep(self._free_until - time.monotonic())
            give_up = time.monotonic() + GIVE_UP_SECONDS
            while True:
                try:
                    return await self._attempt(work, catch_up)
                except Unreachable:
                    # A folder's gateway that has stopped answering is about to free the folder.
                    if self._target.url or time.monotonic() > give_up:
                        raise
                    await asyncio.sleep(WAIT_SECONDS)

    async def _attempt(self, work: Work, catch_up: bool) -> str:
        holds_folder = False
        try:
            async with connect(self._target, catch_up=catch_up, guest=True) as gateway:
                holds_folder = not gateway.url  # Only a gateway in this process has no address.
                async with asyncio.timeout(_HOLD_SECONDS if holds_folder else None):
                    if holds_folder and catch_up:
                        with suppress(TimeoutError):
                            await asyncio.wait_for(wait_for_index(gateway), _INDEX_SECONDS)
                    return await work(gateway)
        finally:
            if holds_folder:  # Whoever is waiting for the folder gets it ahead of the next call.
                self._free_until = time.monotonic() + 1.5 * WAIT_SECONDS
