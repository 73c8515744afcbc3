"""`sessiongate import`."""

import asyncio
from collections import Counter
from pathlib import Path

import click

from gateway.cli.connect import Target, connect, target_options
from gateway.cli.terminal import plain
from gateway.importers.run import Outcome, import_paths


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@target_options
def import_command(paths: tuple[Path, ...], target: Target) -> None:
    """Import DeepSeek Harness session logs.

    Each PATH is a log, or a folder to search for logs, such as ~/.dsh/sessions. They are only read. Run it again
    to add what is new; edits made here are kept.
    """
    if not asyncio.run(_import(paths, target)):
        raise SystemExit(1)


async def _import(paths: tuple[Path, ...], target: Target) -> bool:
    counts: Counter[str] = Counter()
    unknown_kinds: Counter[str] = Counter()
    async with connect(target) as gateway:
        async for outcome in import_paths(gateway, paths):
            counts[outcome.status] += 1
            unknown_kinds += outcome.unknown_kinds
            _report(outcome)
    if unknown_kinds:
        kinds = ", ".join(f"{kind} ({count})" for kind, count in unknown_kinds.most_common())
        click.echo(plain(f"Lines of unknown kinds were left out: {kinds}"), err=True)
    click.echo(", ".join(f"{counts[status]} {status}" for status in ("imported", "unchanged", "skipped", "failed")))
    return not counts["failed"]


def _report(outcome: Outcome) -> None:
    path = click.format_filename(outcome.path)
    messages = f"{outcome.messages} message{'' if outcome.messages == 1 else 's'}"
    if outcome.status == "imported":
        click.echo(plain(f"imported {outcome.session_id}: {messages}"))
    elif outcome.cause:
        where = f"{path}:{outcome.line}" if outcome.line else path
        stored = f" (imported {messages} before that)" if outcome.messages else ""
        click.echo(plain(f"{outcome.status} {where}: {outcome.cause}{stored}"), err=True)
    if outcome.cut_line and outcome.session_id:
        click.echo(plain(f"{path}:{outcome.cut_line}: the last line is unfinished, and is left for later"), err=True)
