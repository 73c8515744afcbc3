"""The entry point: finds the command, and turns its errors into one line."""

import gc
import importlib
import io
import sys
from typing import Any

from gateway.cli.overhead import exiting_quickly, loading_code
from gateway.cli.terminal import plain
from gateway.version import VERSION
from persistence.errors import SessionError

with loading_code():
    import logging

    import click

# The commands of each module. The function for a command is `<name>_command`. A module is imported only when one of its
# commands runs, so that `serve` starts quickly and stays small.
_MODULES = {
    "serve": ["serve"],
    "import_": ["import"],
    "export": ["export"],
    "listing": ["list", "workspaces"],
    "search": ["search"],
    "show": ["show"],
    "resume": ["resume"],
    "usage": ["usage"],
    "sessions": ["rename", "archive", "fork", "delete", "restore", "trash"],
    "attachments": ["upload", "download"],
    "redact": ["redact"],
    "secrets": ["secrets"],
    "prune": ["prune"],
    "backup": ["backup"],
    "maintenance": ["verify", "repair", "reindex", "compact", "stats"],
    "migrate": ["migrate"],
    "owners": ["owners"],
    "call": ["call"],
    "mcp.command": ["mcp"],
}
_COMMANDS = {command: module for module, commands in _MODULES.items() for command in commands}


class _PlainLog(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


class _Commands(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """Run as the whole program."""
        with exiting_quickly():
            return super().__call__(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        with loading_code():
            module = importlib.import_module(f"gateway.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Calls make many objects and few cycles, so look at new objects less often. The two lower thresholds make up
        # for that, or millions of dead objects, such as those of closed sockets, would wait for a full collection.
        gc.set_threshold(20_000, 1, 1)
        # These are slow to import. Here, unlike at the top of the file, Ctrl-C during that prints no traceback.
        with loading_code():
            from gateway.data_folder import CannotServe
            from gateway.remote import Unreachable

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click exits quietly on this error, as `| head` expects.
        except (SessionError, CannotServe, Unreachable, OSError) as error:
            raise click.ClickException(plain(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(VERSION, prog_name="sessiongate")
def main() -> None:
    """Keep AI agents' conversations, and serve them over JSON-RPC.

    Commands use the gateway that is running on the data folder, or the one at --url. With none running, they work on
    the folder itself.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # A gateway that runs inside the command logs here, and its warnings can quote stored text.
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainLog())
    logging.basicConfig(handlers=[handler])
