"""`sessiongate backup`."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

import click
import msgspec
from click.core import ParameterSource

from gateway.cli.options import data_option
from gateway.cli.output import count, note, progress, report, size
from gateway.extras import require_extra
from gateway.migration.backup.folder_source import FolderSource
from gateway.migration.backup.run import Outcome, back_up
from gateway.migration.backup.source import Source
from persistence.files.folder import Folder


@click.command("backup")
@click.argument("dest", type=click.Path(file_okay=False, path_type=Path))
@data_option
@click.option("--database", envvar="SESSIONGATE_DATABASE", metavar="URL", help="Back up PostgreSQL, not a folder.")
@click.option("--verify-all", is_flag=True, help="Also read what earlier runs copied, and replace what has decayed.")
@click.option("--force", is_flag=True, help="Accept a source that has moved, or has none of the sessions in DEST.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def backup_command(dest: Path, data: Path, database: str | None, verify_all: bool, force: bool, as_json: bool) -> None:
    """Copy every owner's sessions to the data folder DEST, even while a gateway is writing.

    Run it again to copy what is new, and to remove what has been purged or redacted. It exits with 1 if any log or
    attachment has a problem.
    """
    if click.get_current_context().get_parameter_source("data") is ParameterSource.COMMANDLINE:
        if click.get_current_context().get_parameter_source("database") is ParameterSource.COMMANDLINE:
            raise click.UsageError("give --data or --database, not both")
        database = None  # A --data that was typed wins over a database from the environment.
    if database is None and _overlap(data.resolve(), dest.resolve()):
        raise click.UsageError("DEST must not be the data folder, be inside it, or hold it")

    async def run() -> Outcome:
        # The source is opened first, so that a wrong one leaves no new folder behind.
        async with _open(data, database) as source:
            with progress("Backing up") as show_progress:
                return await back_up(source, Folder(dest), show_progress, force=force, read_all=verify_all)

    done = asyncio.run(run())
    for problem in [] if as_json else done.problems:
        note(f"{problem.path}: {problem.kind}: {problem.cause}")
    report(
        as_json,
        msgspec.to_builtins(done),
        f"The backup holds {count(done.sessions, 'session')}, {done.trashed:,} in the trash and "
        f"{count(done.attachments, 'attachment')}. Copied {size(done.bytes_copied)} in {count(done.copied, 'file')}, "
        f"and removed {done.removed:,}: {count(len(done.problems), 'problem')}.",
    )
    if done.problems:
        raise SystemExit(1)


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _open(data: Path, database: str | None) -> AbstractAsyncContextManager[Source]:
    if database is None:
        return nullcontext(FolderSource(data))
    require_extra("postgres", "--database")
    from gateway.migration.backup.database_source import open_database

    return open_database(database)
