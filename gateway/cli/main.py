"""The entry point: finds the command, and turns its errors into one line."""

import importlib
import io
import logging
import sys
from typing import Any

import click

from gateway.cli.terminal import plain
from persistence.errors import SessionError

# Each is imported only when it is run, so that `serve` starts quickly and stays small.
_COMMANDS = {
    "serve": "serve:serve_command",
    "import": "import_:import_command",
    "export": "export:export_command",
    "list": "listing:list_command",
    "search": "listing:search_command",
    "show": "show:show_command",
    "rename": "sessions:rename_command",
    "archive": "sessions:archive_command",
    "fork": "sessions:fork_command",
    "delete": "sessions:delete_command",
    "restore": "sessions:restore_command",
    "trash": "sessions:trash_command",
    "verify": "maintenance:verify_command",
    "repair": "maintenance:repair_command",
    "reindex": "maintenance:reindex_command",
    "compact": "maintenance:compact_command",
    "stats": "maintenance:stats_command",
    "migrate": "migrate:migrate_command",
    "call": "call:call_command",
}


class _PlainLog(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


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
        # These take a while to load, and only from here on does Ctrl-C end without a traceback.
        from gateway.data_folder import CannotServe
        from gateway.remote import Unreachable

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly on it.
        except (SessionError, CannotServe, Unreachable, OSError) as error:
            raise click.ClickException(plain(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="sessiongate", prog_name="sessiongate")
def main() -> None:
    """Keep AI agents' conversations, and serve them over JSON-RPC.

    Commands use the gateway that is running on the data folder, or the one at --url. With none running, they work on
    the folder itself.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # A private gateway's warnings can quote what is stored.
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainLog())
    logging.basicConfig(handlers=[handler])
