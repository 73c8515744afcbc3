"""`sessiongate import`."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.import_report import Report
from gateway.cli.loop import run_on_fast_loop
from gateway.cli.options import Target, target_options
from gateway.cli.output import note
from gateway.data_folder import FolderInUse
from gateway.formats.tools import TOOLS
from gateway.importer.in_order import in_order
from gateway.importer.ledger import Ledger
from gateway.importer.outcome import Outcome
from gateway.importer.run import Importer
from gateway.importer.sources import Source, find_sources, usual_folders, usual_places
from gateway.remote import Unreachable

if TYPE_CHECKING:
    from gateway.remote import Remote

_RETRY_SECONDS = 1
_HELP = f"""Import conversations from other tools.

Reads sessiongate's own exports, and the transcripts of: {", ".join(sorted(TOOLS))}.

Each PATH is a file, or a folder to search; with none, the tools' usual folders are searched. The files are only read.
Run it again to add what is new; edits and deletions made here are kept.
"""


@click.command("import", help=_HELP)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False, path_type=Path))
@click.option("--watch", is_flag=True, help="Keep following the files and folders, until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(0.05, 86400),
    default=1,
    show_default=True,
    metavar="SECONDS",
    help="How often --watch scans for changes that the system did not report.",
)
@click.option("--again", is_flag=True, help="Also import transcripts whose sessions were deleted here.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one line of JSON; with --watch, one a pass.")
@target_options
def import_command(
    paths: tuple[Path, ...], watch: bool, interval: float, again: bool, as_json: bool, target: Target
) -> None:
    report = Report(as_json, watching=watch)
    sources = find_sources(paths or usual_folders(), may_be_empty=not paths)
    if not (paths or sources):
        places = ", ".join(str(home / pattern) for home, pattern in usual_places())
        note(f"No transcripts in {places}. Give a PATH to look elsewhere.")
    with closing(
        Ledger.of_url(target.url, target.token or "") if target.url else Ledger.of_folder(target.data)
    ) as ledger:
        if watch:
            with suppress(KeyboardInterrupt):
                asyncio.run(_watch(paths, target, ledger, again, report, interval))
            return
        try:
            run_on_fast_loop(_import(sources, target, ledger, again, report))
        except (Unreachable, KeyboardInterrupt):
            note("The import stopped early. Run it again to go on.")
            raise
    report.print_totals()
    if report.counts["failed"]:
        raise SystemExit(1)


async def _import(sources: list[Source], target: Target, ledger: Ledger, again: bool, report: Report) -> None:
    async with _importer(target, ledger, again) as importer:
        with _progress_bar(sources) as show:

            async def run(source: Source) -> list[Outcome]:
                outcomes = [outcome async for outcome in importer.run(source, partial(show, source))]
                show(source, source.size)
                return outcomes

            async with aclosing(in_order(map(run, sources))) as results:
                async for outcomes in results:
                    for outcome in outcomes:
                        report.add(outcome)


async def _watch(
    paths: tuple[Path, ...], target: Target, ledger: Ledger, again: bool, report: Report, interval: float
) -> None:
    from gateway.importer.watch.watcher import Watcher

    last_error = None
    async with Watcher(lambda: list(paths or usual_folders()), ledger, interval) as watcher:
        while True:
            await watcher.wait()
            try:
                # Each pass connects anew, to find a gateway that has moved and to leave the folder free in between.
                async with _importer(target, ledger, again) as importer:
                    await watcher.import_changes(importer, report.add)
            except (Unreachable, FolderInUse) as error:
                if last_error != str(error):
                    note(f"{error}; trying again")
                last_error = str(error)
                await asyncio.sleep(min(interval, _RETRY_SECONDS))
            else:
                last_error, again = None, False  # --again covers only the first pass, so later deletions stay.
            report.print_totals()


@asynccontextmanager
async def _importer(target: Target, ledger: Ledger, again: bool) -> AsyncIterator[Importer]:
    async with AsyncExitStack() as stack:

        async def open_gateway() -> "Remote":
            from gateway.cli.connect import connect

            return await stack.enter_async_context(connect(target, create=True))

        yield Importer(open_gateway, ledger, again=again)


@contextmanager
def _progress_bar(sources: list[Source]) -> Iterator[Callable[[Source, int], None]]:
    """Gives a function that takes a file, and how far it has been read."""
    if not sys.stderr.isatty():
        yield lambda source, position: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = f"{len(sources):,} files", BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task, positions = bar.add_task("", total=sum(source.size for source in sources)), dict[Source, int]()

        def show(source: Source, position: int) -> None:
            bar.advance(task, position - positions.get(source, 0))
            positions[source] = position

        yield show
