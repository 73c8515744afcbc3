"""`sessiongate export`."""

import asyncio
import codecs
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from gateway.cli.connect import connect
from gateway.cli.options import Target, target_options
from gateway.cli.terminal import plain
from gateway.formats.table import EXPORTS

_Write = Callable[[bytes], object]


@click.command("export")
@click.argument("session_id", metavar="ID")
@click.option(
    "--format", type=click.Choice(list(EXPORTS)), help="What to write.  [default: by FILE's suffix, else markdown]"
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path),
    help="Where to write it.  [default: standard output]",
)
@target_options
def export_command(session_id: str, format: str | None, output: Path | None, target: Target) -> None:
    """Write a session out as a file.

    markdown (.md) and html (.html) are for reading. json (.json) has the current messages. events (.jsonl) is the
    whole log, removed text included. `sessiongate import` reads the last two.
    """
    suffix = output.suffix.lower() if output else ""
    format = format or next((name for name, known in EXPORTS.items() if suffix in known.suffixes), "markdown")
    if output and str(output) == "-":
        output = None
    try:
        with _to_file(output) if output else _to_stdout() as write:
            damaged = asyncio.run(_export(target, session_id, format, write))
    except BrokenPipeError:
        raise  # Click exits quietly on this error, as `| head` expects.
    except OSError as error:
        where = click.format_filename(output) if output else "standard output"
        raise click.ClickException(plain(f"cannot write {where}: {error.strerror or error}")) from None
    if damaged:
        click.echo("The export stops where the log becomes unreadable. `sessiongate verify` says why.", err=True)


async def _export(target: Target, session_id: str, format: str, write: _Write) -> bool:
    async with connect(target) as gateway:
        peek = await gateway.call("session.peek", sessionId=session_id)
        async with gateway.transfer("GET", "/export", params={"sessionId": session_id, "format": format}) as response:
            async for piece in response.content.iter_any():
                write(piece)
    return bool(peek["session"]["damaged"])


@contextmanager
def _to_stdout() -> Iterator[_Write]:
    out, decoder = sys.stdout.buffer, codecs.getincrementaldecoder("utf-8")("replace")
    yield (lambda piece: out.write(plain(decoder.decode(piece)).encode())) if sys.stdout.isatty() else out.write
    out.flush()


@contextmanager
def _to_file(path: Path) -> Iterator[_Write]:
    """The file appears whole or not at all. Like the logs, only its owner can read it."""
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        with path.open("wb") as stream:
            yield stream.write
        return
    path = path.resolve()
    handle, temporary = tempfile.mkstemp(".part", ".export-", path.parent)
    try:
        with open(handle, "wb") as file:
            yield file.write
            file.flush()
            os.fsync(handle)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
