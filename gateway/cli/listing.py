"""`sessiongate list` and `search`."""

from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.filters import filter_options, with_stored_cwd
from gateway.cli.highlights import highlighted
from gateway.cli.options import Target, client_options, cursor_option, limit_options
from gateway.cli.output import count, echo, echo_json, local_time, note, note_more, one_line, table, title_of
from gateway.cli.requests import history_page, read_pages, wait_for_index
from gateway.session_ids import resolve_id
from projections.filters import FILTERS, SEARCH_FILTERS

_FLAGS = ("damaged", "running", "pinned", "archived", "blank")
_TOOL_WIDTH = 16


@click.command("list")
@filter_options(FILTERS)
@limit_options(50, "sessions")
@cursor_option
@client_options
async def list_command(target: Target, as_json: bool, **params: Any) -> None:
    """List sessions, most recently prompted first."""
    async with connect(target, indexed=True) as gateway:
        listed = await read_pages(gateway, "session.list", **await with_stored_cwd(gateway, params))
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


@click.command("search")
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option("--session", "session_id", metavar="ID", help="Only this session.")
@filter_options(SEARCH_FILTERS)
@limit_options(20, "matches")
@cursor_option
@client_options
async def search_command(
    target: Target, as_json: bool, words: tuple[str, ...], session_id: str | None, **params: Any
) -> None:
    """Find messages that hold every word, newest first.

    Case and accents do not matter. For a phrase, keep the double quotes from the shell: '"connection reset"'.
    """
    async with connect(target, catch_up=session_id is None) as gateway:
        if session_id is None:
            await wait_for_index(gateway)
        else:
            session_id = await resolve_id(gateway, session_id)
            await history_page(gateway, sessionId=session_id, limit=1)
        params = await with_stored_cwd(gateway, params)
        found = await read_pages(gateway, "session.search", query=" ".join(words), sessionId=session_id, **params)
    if as_json:
        return echo_json(found)
    for hit in found["items"]:
        echo((one_line(hit["sessionId"]), "cyan"), "  ", (title_of(hit), "bold"))
        echo("  ", *highlighted(one_line(hit["snippet"]), hit["matches"]))
    if not found["items"]:
        note("No matches.")
    note_more(found)
