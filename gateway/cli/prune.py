"""`sessiongate prune`."""

import asyncio
from collections import Counter
from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.filters import filter_options, resolve_filters
from gateway.cli.options import Target, client_options, confirm, yes_option
from gateway.cli.output import count, echo, echo_json, local_time, note, size, table, title_of
from gateway.dates import parse_duration
from projections.filters import PRUNE_FILTERS

_SPARED = {
    "pinned": "pinned",
    "running": "with a running turn",
    "written": "imported, opened or changed since then",
    "unreadable": "that `sessiongate verify` finds unreadable",
    "failed": "on which the disk or the database failed",
}


@click.command("prune")
@click.option("--older-than", required=True, metavar="AGE", type=parse_duration, help="Such as 12h, 90d, 8w or 1y.")
@click.option("--dry-run", is_flag=True, help="Only show what would be moved.")
@filter_options(PRUNE_FILTERS)
@yes_option
@client_options
def prune_command(target: Target, as_json: bool, older_than: int, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Move sessions that have not been used for a time to the trash.

    Any event in a session's log counts as use. Archived sessions are pruned too. Pinned, running and damaged ones are
    spared.
    """
    confirm(yes or dry_run, "Move the unpinned sessions that are that old to the trash?")
    pruned = asyncio.run(_prune(target, filters | {"olderThanMs": older_than, "dryRun": dry_run}))
    if as_json:
        echo_json(pruned)
    else:
        _show(pruned, dry_run)
    if any(row["reason"] == "failed" for row in pruned["spared"]):
        raise SystemExit(1)


def _show(pruned: dict[str, list[Any]], dry_run: bool) -> None:
    if items := pruned["items"]:
        rows = [(row["sessionId"], local_time(row["writtenAt"]), size(row["bytes"]), title_of(row)) for row in items]
        table(("ID", "LAST USED", "SIZE", "TITLE"), rows)
    echo(f"{'Would move' if dry_run else 'Moved'} {count(len(items), 'session')} to the trash.")
    for reason, number in Counter(row["reason"] for row in pruned["spared"]).items():
        note(f"Spared {number:,} {_SPARED.get(reason, reason)}.")
    if items and not dry_run:
        note("`sessiongate restore ID` brings one back, and `sessiongate trash --empty` frees the space.")


async def _prune(target: Target, params: dict[str, Any]) -> dict[str, list[Any]]:
    items, spared, cursor = [], [], None
    async with connect(target, indexed=True) as gateway:
        params = await resolve_filters(gateway, params, whole_ids=True)
        while True:
            page = await gateway.call("gateway.prune", cursor=cursor, **params)
            items += page["items"]
            spared += page["spared"]
            if not (cursor := page["nextCursor"]):
                return {"items": items, "spared": spared}
