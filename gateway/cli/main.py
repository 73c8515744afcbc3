"""The entry point: finds the command, and turns its errors into one line."""

import importlib
from typing import Any

import click

from gateway.cli.terminal import plain
from gateway.data_folder import CannotServe
from gateway.remote import Unreachable
from persistence.errors import SessionError

# Each is imported only when it is run, so that `serve` starts quickly and stays small.
_COMMANDS = {
    "serve": "serve:serve_command",
    "import": "importing:import_command",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(importlib.import_module(f"gateway.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SessionError, CannotServe, Unreachable) as error:
            raise click.ClickException(plain(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="sessiongate", prog_name="sessiongate")
def main() -> None:
    """Keep AI agents' conversations, and serve them over JSON-RPC."""
