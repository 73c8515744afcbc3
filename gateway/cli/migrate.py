"""The `migrate` command."""

import asyncio
import importlib.util
import re
from contextlib import AsyncExitStack
from pathlib import Path

import click
import msgspec

from gateway.cli.output import count, note, progress, report
from gateway.migration.folder import source_folder, target_folder
from gateway.migration.logs import Store
from gateway.migration.run import Outcome, migrate

_SCHEMES = ("postgresql://", "postgres://")
_LIKE_A_URL = re.compile(r"[\w+]{2,}:/|.*password=")
_STRAY_AT = re.compile(r"\w+://[^/?#@]*(/[^?]*|[#@][^?]*|\?[^=]*)@")


def _check_end(ctx: click.Context, param: click.Parameter, value: str) -> str | Path:
    """No message quotes the value: it may hold a password."""
    if value.startswith(_SCHEMES):
        if _STRAY_AT.match(value):
            raise click.BadParameter("percent-encode any @, /, ? or # in the URL's user and password")
        return value
    if not value or _LIKE_A_URL.match(value):
        raise click.BadParameter("give a data folder or a postgresql:// URL")
    return Path(value).expanduser()


@click.command("migrate")
@click.option("--from", "source", required=True, metavar="SOURCE", callback=_check_end, help="It is only read.")
@click.option("--to", "target", required=True, metavar="TARGET", callback=_check_end, help="Nothing in it is lost.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def migrate_command(source: str | Path, target: str | Path, as_json: bool) -> None:
    """Copy everything between a data folder and PostgreSQL.

    One of SOURCE and TARGET is a data folder, and the other a postgresql:// URL. Run it again to resume or catch up.
    """
    if isinstance(source, Path) == isinstance(target, Path):
        raise click.UsageError("one of --from and --to must be a data folder, and the other a postgresql:// URL")
    if importlib.util.find_spec("asyncpg") is None:
        raise click.ClickException("migrate needs the `postgres` extra: install sessiongate[postgres]")
    done = asyncio.run(_run(source, target))
    for problem in [] if as_json else done.problems:
        owner = "" if problem.owner is None else f" of {problem.owner!r}"
        where = "" if problem.deleted_at is None else " in the trash"
        note(f"{problem.session_id!r}{owner}{where}: {problem.kind}: {problem.cause}")
    report(
        as_json,
        msgspec.to_builtins(done),
        f"Copied {count(done.copied, 'session')} and {count(done.receipts, 'import receipt')}; "
        f"{done.updated:,} brought up to date, {done.skipped:,} already there, {len(done.problems):,} not migrated.",
    )
    if done.problems:
        raise SystemExit(1)


async def _run(source: str | Path, target: str | Path) -> Outcome:
    from gateway.migration.database import open_database

    async with AsyncExitStack() as stack:
        # The source first, so that a wrong one leaves no new target behind.
        ends: tuple[Store, Store]
        if isinstance(source, Path):
            ends = source_folder(source), await stack.enter_async_context(open_database(str(target), source=False))
        else:
            database = await stack.enter_async_context(open_database(source, source=True))
            ends = database, stack.enter_context(target_folder(Path(target)))
        with progress("Migrating") as advance:
            return await migrate(ends[0], ends[1], advance)
