"""The `migrate` command."""

import asyncio
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from gateway.cli.output import count, note, progress, report
from gateway.extras import require_extra

if TYPE_CHECKING:  # These modules need asyncpg, which only the `postgres` extra installs.
    from gateway.migration.run import Outcome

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
    require_extra("postgres", "migrate")
    done = asyncio.run(_run(source, target))
    for problem in [] if as_json else done.problems + done.bad_attachments:
        owner = "" if problem.owner is None else f" of {problem.owner!r}"
        where = "" if problem.deleted_at is None else " in the trash"
        note(f"{problem.session_id!r}{owner}{where}: {problem.kind}: {problem.cause}")
    report(
        as_json,
        msgspec.to_builtins(done),
        f"Copied {count(done.copied, 'session')}, {count(done.attachments, 'attachment')} and "
        f"{count(done.receipts, 'import receipt')}; "
        f"{done.updated:,} brought up to date, {done.skipped:,} already there, {len(done.problems):,} not migrated.",
    )
    if done.problems or done.bad_attachments:
        raise SystemExit(1)


async def _run(source: str | Path, target: str | Path) -> "Outcome":
    from gateway.migration.ends import open_end
    from gateway.migration.run import migrate

    # The source is opened first, so that a wrong one leaves no new target behind.
    async with open_end(source, source=True) as ours, open_end(target, source=False) as theirs:
        with progress("Migrating") as show_progress:
            return await migrate(ours, theirs, show_progress)
