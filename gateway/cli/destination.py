"""Where a command writes a download: the file that --output names, or standard output."""

import codecs
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from gateway.cli.terminal import plain

Write = Callable[[bytes], object]

output_option = click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path),
    help="Where to write it.  [default: standard output]",
)


@contextmanager
def destination(output: Path | None) -> Iterator[Write]:
    if output and str(output) == "-":
        output = None
    try:
        with _to_file(output) if output else _to_stdout() as write:
            yield write
    except BrokenPipeError:
        raise  # Click exits quietly on this error, as `| head` expects.
    except OSError as error:
        where = click.format_filename(output) if output else "standard output"
        raise click.ClickException(plain(f"cannot write {where}: {error.strerror or error}")) from None


@contextmanager
def _to_stdout() -> Iterator[Write]:
    out, decoder = sys.stdout.buffer, codecs.getincrementaldecoder("utf-8")("replace")
    yield (lambda piece: out.write(plain(decoder.decode(piece)).encode())) if sys.stdout.isatty() else out.write
    out.flush()


@contextmanager
def _to_file(path: Path) -> Iterator[Write]:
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
