"""Starting a gateway on a data folder that another process may hold."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from gateway.core import Gateway
from gateway.data_folder import GIVE_UP_SECONDS, WAIT_SECONDS, Address, FolderInUse
from gateway.settings import Settings

_WAITS = round(GIVE_UP_SECONDS / WAIT_SECONDS)


async def start_or_find(
    settings: Settings, stack: AsyncExitStack, find: Callable[[Path], Address | None]
) -> Gateway | Address:
    """A new gateway, which runs until `stack` closes. If the folder is in use, the address that `find` gives."""
    waits = 0
    while True:
        try:
            return await stack.enter_async_context(Gateway(settings))
        except FolderInUse:
            if address := find(settings.data):
                return address
            # The folder is held by a gateway that is still starting, or by a command, so it is worth waiting.
            if (waits := waits + 1) > _WAITS:
                raise
            await asyncio.sleep(WAIT_SECONDS)
