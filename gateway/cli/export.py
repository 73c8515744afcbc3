"""`sessiongate export`."""

import sys
from pathlib import Path

import click

from gateway.cli.connect import connect
from gateway.cli.destination import destination, output_option
from gateway.cli.export_all import download, export_all
from gateway.cli.options import Target, target_options
from gateway.cli.output import bytes_received, note
from gateway.formats.exports import EXPORTS
from gateway.session_ids import resolve_id


@click.command("export")
@click.argument("session_id", metavar="[ID]", required=False)
@click.option(
    "--all",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    help="Write every session into this folder, one to a file.",
)
@click.option(
    "--format",
    type=click.Choice(list(EXPORTS)),
    help="What to write.  [default: by FILE's suffix, else markdown; with --all, events]",
)
@output_option
@target_options
async def export_command(
    session_id: str | None, folder: Path | None, format: str | None, output: Path | None, target: Target
) -> None:
    """Write a session out as a file, or all of them into a folder.

    markdown (.md) and html (.html) are for reading. json (.json) has the current messages. events (.jsonl) is the
    whole log, removed text included. `sessiongate import` reads the last two.
    """
    if folder is not None:
        if session_id is not None or output:
            raise click.UsageError("--all DIR takes neither an ID nor --output")
        return await export_all(target, folder, format or "events")
    if session_id is None:
        raise click.UsageError("give a session's ID, or --all DIR")
    suffix = output.suffix.lower() if output else ""
    format = format or next((name for name, known in EXPORTS.items() if suffix in known.suffixes), "markdown")
    with destination(output) as write:
        async with connect(target) as gateway:
            session_id = await resolve_id(gateway, session_id)
            peek = await gateway.call("session.peek", sessionId=session_id)
            # The line would garble an export that goes to the same terminal, directly or through a pager.
            to_file = bool(output and str(output) != "-") or (sys.stdout.seekable() and not sys.stdout.isatty())
            with bytes_received("Exporting", shown=to_file) as advance:

                def write_and_count(piece: bytes) -> None:
                    write(piece)
                    advance(len(piece))

                await download(gateway, session_id, format, write_and_count)
    if peek["session"]["damaged"]:
        note("The export stops where the log becomes unreadable. `sessiongate verify` says why.")
