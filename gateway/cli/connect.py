"""Finding the gateway that a command should talk to, or standing in for it."""

import asyncio
import functools
import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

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
        source = click.get_current_context().get_parameter_source
        if (source("data"), source("url")) == (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT):
            url = None  # What was typed outranks the environment.
        if url and not re.fullmatch(r"(?i)https?://[^\s/@?#]+(/[^\s?#]*)?", url):
            raise click.UsageError("--url must be an address such as http://127.0.0.1:8765; the token goes in --token")
        if url and token and not re.fullmatch(r"[!-~]+", token):
            raise click.UsageError("--token must be printable ASCII with no spaces")
        if url and not token:
            raise click.UsageError("--url needs --token, or SESSIONGATE_TOKEN in the environment")
        return command(*args, target=Target(data, url, token), **options)

    return with_target


@asynccontextmanager
async def connect(target: Target, *, catch_up: bool = False, create: bool = True) -> AsyncIterator[Remote]:
    """The gateway at --url, else the one that owns the folder, else a private one for the length of the block."""
    if not (create or target.url or _is_data_folder(target.data)):
        raise data_folder.CannotServe(
            f"{target.data} is not a data folder. Check --data, or make one with `sessiongate import` or `serve`."
        )
    async with AsyncExitStack() as stack:
        url, token = (target.url, target.token or "") if target.url else await _local(target.data, stack, catch_up)
        yield await stack.enter_async_context(Remote(url, token))


def is_private(target: Target) -> bool:
    """Inside `connect`: whether the gateway ends with the block, and so gets no other time to catch up."""
    return not target.url and data_folder.announced(target.data) is None


def _is_data_folder(data: Path) -> bool:
    if not data.is_dir():
        return False
    return (data / "sessions").is_dir() or (data / "gateway.lock").exists() or not any(data.iterdir())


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
