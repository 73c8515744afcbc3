"""`sessiongate owners`."""

import asyncio
import json
from pathlib import Path
from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options, confirm, cursor_option, limit_options, will_ask
from gateway.cli.output import bytes_received, count, echo_json, note, note_more, report, size, table
from gateway.cli.owner_download import download_archive
from gateway.cli.requests import read_pages
from gateway.remote import Unreachable

_ATTEMPTS = 5

_hash_option = click.option(
    "--hash", "owner_hash", metavar="HASH", help="In place of OWNER, the hash that `list` shows."
)


@click.group("owners")
def owners_command() -> None:
    """List, export or erase what users have stored. This needs the shared token.

    An OWNER is the `sub` of a user's token.
    """


@owners_command.command("list")
@limit_options(50, "owners")
@cursor_option
@client_options
async def list_owners(target: Target, as_json: bool, **params: Any) -> None:
    """List the users who have anything stored, with their disk use."""
    async with connect(target) as gateway:
        listed = await read_pages(gateway, "owner.list", **params)
    if as_json:
        return echo_json(listed)
    if not listed["items"]:
        return note("No user has anything stored.")
    table(("HASH", "SESSIONS", "TRASHED", "ATTACHMENTS", "SIZE", "OWNER"), [_row(use) for use in listed["items"]])
    note_more(listed)


@owners_command.command("export")
@click.argument("owner", required=False)
@_hash_option
@click.option(
    "-o", "--output", required=True, metavar="FILE", type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="The tar archive to write.",
)  # fmt: skip
@client_options
async def export_owner(target: Target, as_json: bool, owner: str | None, owner_hash: str | None, output: Path) -> None:
    """Write all that one user has to a tar archive.

    It is FILE.part until it is whole. If the command is cut off, run it again to carry on from there.
    """
    chosen = _chosen(owner, owner_hash)
    if str(output) == "-" or (output.exists() and not output.is_file()):
        raise click.BadParameter("it must be an ordinary file, so that the download can resume", param_hint="--output")
    if not output.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(output.parent)!r}", param_hint="--output")
    async with connect(target) as gateway:
        with bytes_received("Exporting", shown=True) as advance:
            await download_archive(gateway, chosen, output, advance)
    written = output.stat().st_size
    report(as_json, {"path": str(output), "bytes": written}, f"Wrote {size(written)} to {output}.")


@owners_command.command("erase")
@click.argument("owner", required=False)
@_hash_option
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. It is needed if there is no terminal to ask.")
@client_options
def erase_owner(target: Target, as_json: bool, owner: str | None, owner_hash: str | None, yes: bool) -> None:
    """Remove for good all that one user has.

    If the command is cut off, run it again to finish. Backups and exports keep what they hold.
    """
    chosen = _chosen(owner, owner_hash)
    if not (yes or will_ask(yes)):
        raise click.UsageError("erasing cannot be undone, so it needs a terminal to ask on, or --yes")
    confirm(yes, f"Erase all sessions, trash and attachments of {(owner or owner_hash)!r}? This cannot be undone.")
    result = asyncio.run(_erase(target, chosen))
    line = "Nothing was erased, because nothing is stored for that owner."
    line += " If that is a hash, give it as --hash." if owner else ""
    if use := result["erased"]:
        sessions, attachments = count(use["sessions"], "session"), count(use["attachments"], "attachment")
        line = f"Erased {sessions}, {use['trashed']:,} more in the trash, and {attachments}: {size(use['bytes'])}."
    report(as_json, result, line)


async def _erase(target: Target, chosen: dict[str, str]) -> Any:
    async with connect(target) as gateway:
        for _ in range(_ATTEMPTS - 1):  # A proxy may give up on a long erasure, which goes on regardless.
            try:
                return await gateway.call("owner.erase", **chosen)
            except Unreachable:
                await asyncio.sleep(0.2)
        return await gateway.call("owner.erase", **chosen)


def _chosen(owner: str | None, owner_hash: str | None) -> dict[str, str]:
    if owner and owner_hash is None:
        return {"owner": owner}
    if owner_hash and owner is None:
        return {"ownerHash": owner_hash}
    raise click.UsageError("give either OWNER, which cannot be empty, or --hash")


def _row(use: Any) -> tuple[str, ...]:
    counts = (f"{use[name]:,}" for name in ("sessions", "trashed", "attachments"))
    return use["ownerHash"], *counts, size(use["bytes"]), _shown(use["owner"])


def _shown(owner: str | None) -> str:
    """A name is quoted if the table would make it look like another, since whoever copied it might erase that one."""
    if owner is None:
        return "(not known)"
    return owner if owner.isprintable() and " " not in owner and '"' not in owner else json.dumps(owner)
