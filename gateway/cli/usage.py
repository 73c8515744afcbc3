"""`sessiongate usage`."""

from contextlib import suppress
from datetime import datetime
from typing import Any, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click
from tzlocal import get_localzone_name

from gateway.cli.connect import connect
from gateway.cli.filters import DATE, filter_options, resolve_filters
from gateway.cli.options import Target, client_options, cursor_option, limit_options
from gateway.cli.output import count, echo, echo_json, note, note_more, one_line, title_of
from gateway.cli.requests import read_pages, wait_for_index
from gateway.session_ids import resolve_id
from gateway.usage.report import By
from projections.filters import USAGE_FILTERS

_COUNTS = {
    "REPLIES": "replies",
    "INPUT": "inputTokens",
    "CACHE READ": "cacheReadTokens",
    "CACHE WRITE": "cacheWriteTokens",
    "OUTPUT": "outputTokens",
}


@click.command("usage")
@click.option("--by", type=click.Choice(get_args(By)), default="day", show_default=True, help="What each row totals.")
@click.option("--after", **DATE, help="Only replies from then on, such as 2026-03-01 or 7d.")
@click.option("--before", **DATE, help="Only replies before then.")
@click.option("--model", help="Only this model's replies.")
@click.option("--session", "session_id", metavar="ID", help="Only this session.")
@filter_options(USAGE_FILTERS)
@limit_options(50, "rows")
@cursor_option
@client_options
async def usage_command(target: Target, as_json: bool, session_id: str | None, **params: Any) -> None:
    """Total tokens, and what they cost at list prices.

    Days are local ones, latest first. Other rows come dearest first. What a fork inherited counts once.
    """
    async with connect(target, catch_up=True) as gateway:
        await wait_for_index(gateway)
        params = await resolve_filters(gateway, params)
        params["sessionId"] = None if session_id is None else await resolve_id(gateway, session_id)
        report = await read_pages(gateway, "gateway.usage", timeZone=_local_zone(), **params)
    if as_json:
        return echo_json(report)
    if not report["total"]["replies"]:
        return note("No usage.")
    _print_table(params["by"], report)
    note_more(report)
    if unpriced := report["total"]["unpricedReplies"]:
        models = ", ".join(one_line(model or "an unnamed model") for model in report["unpricedModels"])
        note(f"The cost of {unpriced:,} of the replies is unknown. The price list lacks {models}.")
    if report["pending"]:
        note(f"The totals may be behind: {count(report['pending'], 'session')} not yet indexed.")


def _print_table(by: str, report: Any) -> None:
    """The names come last, as in `du`, so that a long one leaves the figures in line."""
    rows = [[*_COUNTS, "COST"], *map(_figures, [*report["items"], report["total"]])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *lines, total = ("  ".join(map(str.rjust, row, widths)) for row in rows)
    echo((f"{heading}  {by.upper()}", "bold"))
    for line, group in zip(lines, report["items"], strict=True):
        echo(line, "  ", (one_line(group["key"] or "-"), "cyan"), f"  {title_of(group)}" if by == "session" else "")
    echo((f"{total}  Total", "bold"))


def _figures(group: Any) -> list[str]:
    return [*(f"{group[name]:,}" for name in _COUNTS.values()), _cost(group)]


def _cost(group: Any) -> str:
    if group["unpricedReplies"] == group["replies"]:
        return "unknown"
    dollars = "<$0.01" if 0 < group["knownCost"] < 0.005 else f"${group['knownCost']:,.2f}"
    return f"{dollars} + unknown" if group["unpricedReplies"] else dollars


def _local_zone() -> str:
    """The zone's name, or else its present offset: TZ may hold a rule, and /etc/localtime may be a nameless copy."""
    now = datetime.now().astimezone()
    with suppress(ZoneInfoNotFoundError, ValueError):
        if (name := get_localzone_name()) and now.astimezone(ZoneInfo(name)).utcoffset() == now.utcoffset():
            return str(name)
    return now.isoformat()[-6:]
