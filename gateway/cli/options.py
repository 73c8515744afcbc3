"""The options that several commands share."""

import asyncio
import functools
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from gateway import data_folder
from gateway.cli.terminal import plain

data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=data_folder.default_folder,
    envvar="SESSIONGATE_DATA",
    metavar="DIR",
    help="The data folder.  [default: the platform's user data folder]",
)
cursor_option = click.option("--cursor", help="Go on from where an earlier answer stopped.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first. Only a terminal is ever asked.")


@dataclass(frozen=True)
class Target:
    data: Path
    url: str | None = None
    token: str | None = None


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --data, --url and --token, and passes them on as `target`. The command may be a coroutine function."""

    @data_option
    @click.option("--url", envvar="SESSIONGATE_URL", help="A running gateway to use, instead of a data folder.")
    @click.option("--token", envvar="SESSIONGATE_TOKEN", help="The token of the gateway at --url.")
    @functools.wraps(command)
    def with_target(*, data: Path, url: str | None, token: str | None, **options: Any) -> None:
        source = click.get_current_context().get_parameter_source
        if (source("data"), source("url")) == (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT):
            url = None  # A --data that was typed wins over a URL from the environment.
        if url and not re.fullmatch(r"(?i)https?://[^\s/@?#]+(/[^\s?#]*)?", url):
            raise click.UsageError("--url must be an address such as http://127.0.0.1:8765; the token goes in --token")
        if url and token and not re.fullmatch(r"[!-~]+", token):
            raise click.UsageError("--token must be printable ASCII with no spaces")
        if url and not token:
            raise click.UsageError("--url needs --token, or SESSIONGATE_TOKEN in the environment")
        if not url and source("token") is ParameterSource.COMMANDLINE:
            click.echo(plain(f"--token has no effect without --url. Using the data folder {data}."), err=True)
        if asyncio.iscoroutine(result := command(target=Target(data, url, token), **options)):
            asyncio.run(result)

    return with_target


def client_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --json, which is passed on as `as_json`, to the options of `target_options`."""
    return click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")(target_options(command))


def limit_options(default: int, noun: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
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


def will_ask(yes: bool) -> bool:
    return not yes and bool(sys.stdin) and sys.stdin.isatty()


def confirm(yes: bool, question: str) -> None:
    """Call this while not connected, so that the data folder is not locked while the user thinks."""
    if will_ask(yes):
        click.confirm(plain(question), abort=True, err=True)
