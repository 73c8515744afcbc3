"""Connects a command to a running gateway, or starts a temporary one inside the command."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from gateway import data_folder
from gateway.cli.nearby import Nearby
from gateway.cli.options import Target
from gateway.cli.overhead import loading_code
from gateway.cli.requests import wait_for_index
from gateway.remote import Remote

_IDLE_ACTORS = 16  # A command goes through many sessions, and seldom comes back to one.


@asynccontextmanager
async def connect(
    target: Target, *, catch_up: bool = False, indexed: bool = False, create: bool = False, guest: bool = False
) -> AsyncIterator[Remote]:
    """The gateway at --url, else the one that is running on the folder, else a temporary one for this block.

    With `catch_up`, a temporary gateway indexes the stored sessions in the background, and with `indexed` beforehand.
    A `guest` also uses another command's temporary gateway, which may stop at any moment.
    """
    if not (create or target.url or _is_data_folder(target.data)):
        raise data_folder.CannotServe(
            f"{target.data} is not a data folder. Check --data, or make one with `sessiongate import` or `serve`."
        )
    async with AsyncExitStack() as stack:
        catch_up = catch_up or indexed
        if target.url:
            gateway = Remote(target.url, target.token or "")
        elif address := data_folder.running_gateway(target.data):
            gateway = Nearby(address.url, address.token)
        else:
            gateway = await _start(target.data, stack, catch_up, guest)
        await stack.enter_async_context(gateway)
        if indexed and not (target.url or data_folder.announced(target.data)):
            await wait_for_index(gateway)
        yield gateway


def _is_data_folder(data: Path) -> bool:
    if not data.is_dir():
        return False
    return (data / "sessions").is_dir() or (data / "gateway.lock").exists() or not any(data.iterdir())


async def _start(data: Path, stack: AsyncExitStack, catch_up: bool, guest: bool) -> Remote:
    """A temporary gateway, unless another turns up on the folder first."""
    with loading_code():  # These are the whole server, which a command needs only if none is running.
        from gateway.cli.embedded import Embedded
        from gateway.cli.startup import start_or_find
        from gateway.settings import Settings

    token = secrets.token_urlsafe()
    settings = Settings(data=data, port=0, token=token, catch_up=catch_up, upkeep=False, max_live=_IDLE_ACTORS)
    found = await start_or_find(settings, stack, data_folder.ask_as_guest if guest else data_folder.announced)
    return Nearby(found.url, found.token) if isinstance(found, data_folder.Address) else Embedded(found)
