"""Finding the gateway that a command should talk to, or standing in for it."""

import asyncio
import functools
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from gateway import data_folder
from gateway.core import Gateway
from gateway.remote import Remote
from gateway.settings import Settings
from gateway.transport.server import listen

_WAITS = 100
_WAIT_SECONDS = 0.1

data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=data_folder.default_folder,
    envvar="SESSIONGATE_DATA",
    metavar="DIR",
    help="The data folder.  [default: the platform's user data folder]",
)


@dataclass(frozen=True)
class Target:
    data: Path
    url: str | None = None
    token: str | None = None


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --data, --url and --token, and passes them on as `target`."""

    @data_option
    @click.option("--url", envvar="SESSIONGATE_URL", help="A running gateway to use, instead of a data folder.")
    @click.option("--token", envvar="SESSIONGATE_TOKEN", help="The token of the gateway at --url.")
    @functools.wraps(command)
    def with_target(*args: Any, data: Path, url: str | None, token: str | None, **options: Any) -> Any:
        if url and not token:
            raise click.UsageError("--url needs --token, or SESSIONGATE_TOKEN in the environment")
        return command(*args, target=Target(data, url, token), **options)

    return with_target


@asynccontextmanager
async def connect(target: Target, *, catch_up: bool = False) -> AsyncIterator[Remote]:
    """The gateway at --url, else the one that owns the folder, else a private one for the length of the block."""
    async with AsyncExitStack() as stack:
        url, token = (target.url, target.token or "") if target.url else await _local(target.data, stack, catch_up)
        yield await stack.enter_async_context(Remote(url, token))


async def _local(data: Path, stack: AsyncExitStack, catch_up: bool) -> tuple[str, str]:
    settings = Settings(data=data, port=0, token=secrets.token_urlsafe(), catch_up=catch_up)
    waits = 0
    while True:
        try:
            gateway = await stack.enter_async_context(Gateway(settings))
        except data_folder.FolderInUse:
            if address := data_folder.announced(data):
                return address.url, address.token
            # A gateway that is still starting, or another command.
            if (waits := waits + 1) > _WAITS:
                raise
            await asyncio.sleep(_WAIT_SECONDS)
        else:
            address = await stack.enter_async_context(listen(gateway, announce=False))
            return address.url, address.token
