"""What commands print: lines, tables and progress for people, JSON for scripts."""

import codecs
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache

import click
from rich.cells import cell_len
from rich.console import Console
from rich.filesize import decimal
from rich.progress import Progress
from rich.text import Text

from gateway.cli.terminal import plain, plain_json

_GAP = "  "
_NARROWEST_LAST_COLUMN = 20

size = decimal


@cache
def _console() -> Console:
    return Console()


def say(*parts: str | tuple[str, str]) -> None:
    """Print one line of text, or of (text, style). None of it is read as markup."""
    pairs = [(plain(part), "") if isinstance(part, str) else (plain(part[0]), part[1]) for part in parts]
    if sys.stdout.isatty():
        _console().print(Text.assemble(*pairs), soft_wrap=True)
    else:
        print("".join(text for text, _ in pairs), flush=True)


def note(text: str) -> None:
    """Tell the person something that is no part of the output."""
    click.echo(plain(text), err=True)


def json_text(value: object, indent: int | None = None) -> str:
    return plain_json(value, ascii_only=codecs.lookup(sys.stdout.encoding).name != "utf-8", indent=indent)


def say_json(value: object) -> None:
    print(json_text(value, 2 if sys.stdout.isatty() else None), flush=True)


def report(as_json: bool, result: object, line: str) -> None:
    if as_json:
        say_json(result)
    else:
        say(line)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Only the last column is ever cut, and only on a terminal. The first holds the id that the next command needs."""
    lines = [[one_line(plain(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(cell_len(line[at]) for line in lines) for at in range(len(headings) - 1)]
    room = _console().width - sum(widths) - len(_GAP) * len(widths) if sys.stdout.isatty() else None
    if room is not None and room < _NARROWEST_LAST_COLUMN:
        for first, *middle, last in lines[1:]:
            say((first, "cyan"), (_GAP + _GAP.join(middle), "dim"))
            say(_GAP, _cut(last, _console().width - len(_GAP)))
        return
    for number, line in enumerate(lines):
        padded = [cell + " " * (width - cell_len(cell)) + _GAP for cell, width in zip(line, widths, strict=False)]
        cells = [*padded, line[-1] if room is None else _cut(line[-1], room)]
        styles = ["cyan", *["dim"] * (len(widths) - 1), ""] if number else ["bold"] * len(cells)
        say(*zip(cells, styles, strict=True))


def _cut(cell: str, width: int) -> str:
    text = Text(cell)
    text.truncate(max(width, 1), overflow="ellipsis")
    return text.plain


def one_line(text: str) -> str:
    """One character for one, so that ranges in the text still hold."""
    return text.translate(dict.fromkeys(map(ord, "\t\n\u2028\u2029"), " "))


def when(milliseconds: int) -> str:
    try:
        return datetime.fromtimestamp(milliseconds / 1000).strftime("%Y-%m-%d %H:%M")
    except (ValueError, OverflowError, OSError):  # A stored time may lie beyond the platform's calendar.
        return str(milliseconds)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """A bar on stderr, if that is a terminal, from the first call with the share done. Print nothing meanwhile."""
    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=1)

    def advance(done: float) -> None:
        bar.update(task, completed=done)
        if sys.stderr.isatty():
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
