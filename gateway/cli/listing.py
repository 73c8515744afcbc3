"""`sessiongate list` and `workspaces`."""

from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.filters import filter_options, resolve_filters
from gateway.cli.options import Target, client_options, cursor_option, limit_options
from gateway.cli.output import count, echo_json, local_time, note, note_more, table, title_of
from gateway.cli.requests import read_pages
from projections.filters import FILTERS

_FLAGS = ("damaged", "running", "pinned", "archived", "blank")
_TOOL_WIDTH = 16


@click.command("list")
@filter_options(FILTERS)
@limit_options(50, "sessions")
@cursor_option
@client_options
async def list_command(target: Target, as_json: bool, **params: Any) -> None:
    """List sessions, most recently prompted first.

    A DATE is in local time, such as 2026-03-01, '2026-03-01 14:30' or yesterday, or a time ago, such as 12h or 7d.
    """
    async with connect(target, indexed=True) as gateway:
        listed = await read_pages(gateway, "session.list", **await resolve_filters(gateway, params))
    if as_json:
        return echo_json(listed)
    if listed["items"]:
        rows = [(row["sessionId"], local_time(row["updatedAt"]), _tool(row), _label(row)) for row in listed["items"]]
        table(("ID", "UPDATED", "TOOL", "TITLE"), rows)
    else:
        note("No sessions.")
    note_more(listed)
    if listed["pending"]:
        note(f"Titles and order may be behind: {count(listed['pending'], 'session')} not yet indexed.")


def _tool(row: Any) -> str:
    return str(row.get("tool") or "-")[:_TOOL_WIDTH]  # A gateway of an earlier release gives none.


def _label(row: Any) -> str:
    flags = "".join(f"[{flag}] " for flag in _FLAGS if row[flag])
    flags += "[subagent] " if row.get("relation") == "subagent" else ""
    return flags + title_of(row) + "".join(f" #{tag}" for tag in row["tags"])


@click.command("workspaces")
@click.option("--archived", is_flag=True, help="Count the archived sessions, instead of the others.")
@limit_options(50, "folders")
@cursor_option
@client_options
async def workspaces_command(target: Target, as_json: bool, **params: Any) -> None:
    """List the folders that sessions belong to, most recently prompted first.

    Pass one to `list --cwd` or `search --cwd`.
    """
    async with connect(target, indexed=True) as gateway:
        listed = await read_pages(gateway, "workspace.list", **params)
    if as_json:
        return echo_json(listed)
    if not listed["items"]:
        return note("No session has a folder.")
    rows = [(row["cwd"], local_time(row["updatedAt"]), f"{row['count']:,}") for row in listed["items"]]
    table(("FOLDER", "UPDATED", "SESSIONS"), rows)
    note_more(listed)
