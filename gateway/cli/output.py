"""What commands print: lines, tables and progress for people, JSON for scripts.

rich is slow to import, and only a terminal or a table needs it, so it is imported where it is used.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import click
from rich.filesize import decimal

from gateway.cli.terminal import plain, plain_json

if TYPE_CHECKING:
    from rich.console import Console

_GAP = "  "
_NARROWEST_LAST_COLUMN = 20

size = decimal


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console()


def echo(*parts: str | tuple[str, str]) -> None:
    """Print one line of text, or of (text, style). None of it is read as markup."""
    pairs = [(plain(part), "") if isinstance(part, str) else (plain(part[0]), part[1]) for part in parts]
    if sys.stdout.isatty():
        from rich.text import Text

        _console().print(Text.assemble(*pairs), soft_wrap=True)
    else:
        print("".join(text for text, _ in pairs), flush=True)


def note(text: str) -> None:
    """Print a remark on stderr, so that it stays out of the output that a script reads."""
    click.echo(plain(text), err=True)


def note_more(page: Any, cursor_flags: str = "") -> None:
    if page["nextCursor"]:
        note(f"There are more: add --all, or --cursor {page['nextCursor']} {cursor_flags}".rstrip())


def echo_json(value: object) -> None:
    print(plain_json(value, 2 if sys.stdout.isatty() else None), flush=True)


def report(as_json: bool, result: object, line: str) -> None:
    if as_json:
        echo_json(result)
    else:
        echo(line)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Only the last column is ever cut, and only on a terminal. The first holds the id that the next command needs."""
    from rich.cells import cell_len

    lines = [[one_line(plain(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(cell_len(line[at]) for line in lines) for at in range(len(headings) - 1)]
    room = _console().width - sum(widths) - len(_GAP) * len(widths) if sys.stdout.isatty() else None
    if room is not None and room < _NARROWEST_LAST_COLUMN:
        for first, *middle, last in lines[1:]:
            echo((first, "cyan"), (_GAP + _GAP.join(middle), "dim"))
            echo(_GAP, _cut(last, _console().width - len(_GAP)))
        return
    for number, line in enumerate(lines):
        padded = [cell + " " * (width - cell_len(cell)) + _GAP for cell, width in zip(line, widths, strict=False)]
        cells = [*padded, line[-1] if room is None else _cut(line[-1], room)]
        styles = ["cyan", *["dim"] * (len(widths) - 1), ""] if number else ["bold"] * len(cells)
        echo(*zip(cells, styles, strict=True))


def _cut(cell: str, width: int) -> str:
    from rich.text import Text

    text = Text(cell)
    text.truncate(max(width, 1), overflow="ellipsis")
    return text.plain


def one_line(text: str) -> str:
    """Each character is replaced by exactly one, so that the positions of search matches stay right."""
    return text.translate(dict.fromkeys(map(ord, "\t\n\u2028\u2029"), " "))


def title_of(session: Any) -> str:
    return one_line(session["title"] or "(untitled)")


def local_time(milliseconds: int) -> str:
    try:
        return datetime.fromtimestamp(milliseconds / 1000).strftime("%Y-%m-%d %H:%M")
    except (ValueError, OverflowError, OSError):  # A stored time may lie beyond the platform's calendar.
        return str(milliseconds)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the fraction done. Its first call shows a bar, so print nothing after that."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=1)

    def advance(done: float) -> None:
        bar.update(task, completed=done)
        bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def bytes_received(label: str, *, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the size of each piece of a download whose length is not known."""
    if not (shown and sys.stderr.isatty()):
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import FileSizeColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn("line"), label, FileSizeColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as line:
        task = line.add_task(label, total=None)
        yield lambda size: line.advance(task, size)
