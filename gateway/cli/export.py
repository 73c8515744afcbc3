"""`sessiongate export`."""

import asyncio
from pathlib import Path

import click

from gateway.cli.connect import connect
from gateway.cli.destination import Write, destination, output_option
from gateway.cli.options import Target, target_options
from gateway.formats.exports import EXPORTS


@click.command("export")
@click.argument("session_id", metavar="ID")
@click.option(
    "--format", type=click.Choice(list(EXPORTS)), help="What to write.  [default: by FILE's suffix, else markdown]"
)
@output_option
@target_options
def export_command(session_id: str, format: str | None, output: Path | None, target: Target) -> None:
    """Write a session out as a file.

    markdown (.md) and html (.html) are for reading. json (.json) has the current messages. events (.jsonl) is the
    whole log, removed text included. `sessiongate import` reads the last two.
    """
    suffix = output.suffix.lower() if output else ""
    format = format or next((name for name, known in EXPORTS.items() if suffix in known.suffixes), "markdown")
    with destination(output) as write:
        damaged = asyncio.run(_export(target, session_id, format, write))
    if damaged:
        click.echo("The export stops where the log becomes unreadable. `sessiongate verify` says why.", err=True)


async def _export(target: Target, session_id: str, format: str, write: Write) -> bool:
    async with connect(target) as gateway:
        peek = await gateway.call("session.peek", sessionId=session_id)
        async with gateway.transfer("GET", "/export", params={"sessionId": session_id, "format": format}) as response:
            async for piece in response.content.iter_any():
                write(piece)
    return bool(peek["session"]["damaged"])
