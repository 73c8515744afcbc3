"""`sessiongate mcp`."""

import signal

import click

from gateway.cli.options import Target, target_options
from gateway.extras import require_extra


@click.command("mcp")
@target_options
async def mcp_command(target: Target) -> None:
    """Let an agent search and read sessions, over MCP.

    The agent starts this itself, and talks to it on stdin and stdout. It changes no session.
    """
    require_extra("mcp", "this command")
    # The SDK cannot be cancelled while it waits for stdin, so Ctrl-C would hang. There is no write to finish.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from gateway.cli.mcp.server import serve

    await serve(target)
