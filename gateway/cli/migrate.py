"""The `migrate` command."""

import asyncio
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from gateway.cli.output import count, note, progress, report
from gateway.extras import require_extra
from persistence.names import OWNER_HASH_PATTERN, scope_of_hash, scope_of_owner

if TYPE_CHECKING:  # These modules are slow to import, and `--help` needs none of them.
    from gateway.migration.run import Outcome

_SCHEMES = ("postgresql://", "postgres://")
_LIKE_A_URL = re.compile(r"[\w+]{2,}:/|.*password=")
_ONE_STORE = "--from and --to lead to the same place"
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
@click.option("--owner", metavar="SUB", help="Copy only what this user has. It is the `sub` of their token.")
@click.option("--hash", "owner_hash", metavar="HASH", help="In place of --owner, the hash that `owners list` shows.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def migrate_command(
    source: str | Path, target: str | Path, owner: str | None, owner_hash: str | None, as_json: bool
) -> None:
    """Copy everything, or one user's data, to another folder or database.

    SOURCE and TARGET are each a data folder or a postgresql:// URL. Run it again to resume or catch up.
    """
    scope = _scope(owner, owner_hash)
    if _are_plainly_one(source, target):
        raise click.UsageError(_ONE_STORE)
    if isinstance(source, str) or isinstance(target, str):
        require_extra("postgres", "migrate")
    done = asyncio.run(_run(source, target, scope, owner))
    for problem in [] if as_json else done.problems + done.bad_attachments:
        whose = "" if problem.owner is None else f" of {problem.owner!r}"
        where = "" if problem.deleted_at is None else " in the trash"
        note(f"{problem.session_id!r}{whose}{where}: {problem.kind}: {problem.cause}")
    report(
        as_json,
        msgspec.to_builtins(done),
        f"Copied {count(done.copied, 'session')}, {count(done.attachments, 'attachment')} and "
        f"{count(done.receipts, 'import receipt')}; "
        f"{done.updated:,} brought up to date, {done.skipped:,} already there, {len(done.problems):,} not migrated.",
    )
    if done.problems or done.bad_attachments:
        raise SystemExit(1)


def _scope(owner: str | None, owner_hash: str | None) -> str | None:
    """None stands for everyone. An empty --owner is refused, as it may come from a variable that was never set."""
    if owner == "" or (owner and owner_hash is not None):
        raise click.UsageError("give either --owner, which cannot be empty, or --hash")
    if owner_hash is not None:
        if not re.fullmatch(OWNER_HASH_PATTERN, owner_hash):
            raise click.BadParameter("give a hash as `sessiongate owners list` shows it", param_hint="--hash")
        return scope_of_hash(owner_hash)
    try:
        return None if owner is None else scope_of_owner(owner)
    except UnicodeEncodeError:
        raise click.BadParameter("it is not valid Unicode", param_hint="--owner") from None


def _are_plainly_one(source: str | Path, target: str | Path) -> bool:
    if isinstance(source, Path) and isinstance(target, Path):
        ours, theirs = ((folder / "sessions").resolve() for folder in (source, target))
        return ours.exists() and theirs.exists() and ours.samefile(theirs)
    return source == target


async def _run(source: str | Path, target: str | Path, scope: str | None, owner: str | None) -> "Outcome":
    from gateway.migration.ends import are_one_store, open_end
    from gateway.migration.run import has_owner, migrate

    # The source is checked first, so that a wrong one leaves no new target behind.
    async with open_end(source, scope, source=True) as ours:
        if scope and not await has_owner(ours, scope):
            hint = " If that is a hash, give it as --hash." if re.fullmatch(OWNER_HASH_PATTERN, owner or "") else ""
            raise click.ClickException(f"the source has nothing stored for that owner.{hint}")
        async with open_end(target, scope, source=False) as theirs:
            # Everything would seem to have been copied, and erasing the source would then destroy the only copy.
            if isinstance(source, str) and isinstance(target, str) and await are_one_store(ours, theirs):
                raise click.UsageError(_ONE_STORE)
            with progress("Migrating") as show_progress:
                return await migrate(ours, theirs, scope, show_progress)
