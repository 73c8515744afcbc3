"""`sessiongate import`."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from gateway.cli.connect import connect
from gateway.cli.import_report import Report
from gateway.cli.options import Target, target_options
from gateway.cli.output import note
from gateway.data_folder import FolderInUse
from gateway.importer.run import import_source
from gateway.importer.sources import Source, find_sources, usual_folders
from gateway.remote import Unreachable


@click.command("import")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False, path_type=Path))
@click.option("--watch", is_flag=True, help="Keep following the files and folders, until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(0.05, 86400),
    default=1,
    show_default=True,
    metavar="SECONDS",
    help="How often --watch looks for changes.",
)
@click.option("--again", is_flag=True, help="Also import transcripts whose sessions were deleted here.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one line of JSON; with --watch, one a pass.")
@target_options
def import_command(
    paths: tuple[Path, ...], watch: bool, interval: float, again: bool, as_json: bool, target: Target
) -> None:
    """Import conversations from other tools.

    Reads DeepSeek Harness, Claude Code and Codex transcripts, OpenAI-style lists of messages, and sessiongate's
    own exports. Each PATH is a file, or a folder to search; with none, those tools' usual folders are searched.
    The files are only read. Run it again to add what is new; edits and deletions made here are kept.
    """
    if not paths and not _sources(paths, watch):
        folders = ", ".join(map(str, usual_folders()))
        note(f"No transcripts in {folders}. Give a PATH to look elsewhere.")
    if watch:
        with suppress(KeyboardInterrupt):
            asyncio.run(_watch(paths, target, interval, again, as_json))
        return
    report = Report(as_json)
    try:
        asyncio.run(_import(_sources(paths, watch), target, again, report, set()))
    except (Unreachable, KeyboardInterrupt):
        note("The import stopped early. Run it again to go on.")
        raise
    report.print_totals()
    if report.counts["failed"]:
        raise SystemExit(1)


def _sources(paths: tuple[Path, ...], watch: bool) -> list[Source]:
    return find_sources(paths or usual_folders(), may_be_empty=watch or not paths)


async def _watch(paths: tuple[Path, ...], target: Target, interval: float, again: bool, as_json: bool) -> None:
    done: set[Source] = set()
    report, last_error = Report(as_json, watching=True), None
    while True:
        sources = _sources(paths, watch=True)
        done.intersection_update(sources)
        if changed := [source for source in sources if source not in done]:
            try:
                # Each pass connects anew, to find a gateway that has moved and to leave the folder free in between.
                await _import(changed, target, again, report, done)
            except (Unreachable, FolderInUse) as error:
                if last_error != str(error):
                    note(f"{error}; trying again")
                last_error = str(error)
            else:
                last_error, again = None, False  # --again covers only the first pass, so later deletions stay.
            report.print_totals()
        await asyncio.sleep(interval)


async def _import(sources: list[Source], target: Target, again: bool, report: Report, done: set[Source]) -> None:
    """Adds to `done` each source that need not be read again until it changes."""
    if not sources:
        return
    bar = Progress(
        "{task.description}",
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
    async with connect(target, create=True) as gateway:
        with bar:
            task, bytes_done = bar.add_task("", total=sum(source.size for source in sources)), 0

            def show(position: int) -> None:
                bar.update(task, completed=bytes_done + position)

            for number, source in enumerate(sources, 1):
                bar.update(task, description=f"File {number} of {len(sources)}", completed=bytes_done)
                outcome = await import_source(gateway, source, again=again, on_read=show)
                bytes_done += source.size
                if outcome:
                    report.add(outcome)
                if not (outcome and outcome.temporary):
                    done.add(source)
