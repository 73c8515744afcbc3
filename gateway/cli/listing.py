"""`sessiongate list` and `search`."""

import os
from typing import Any

import click

from gateway.cli.connect import Target, connect, is_temporary
from gateway.cli.options import client_options, cursor_option, limit_options
from gateway.cli.output import count, echo, echo_json, local_time, note, note_more, one_line, table, title_of
from gateway.cli.requests import history_page, read_pages, wait_for_index

_FLAGS = ("damaged", "running", "pinned", "archived", "blank")


def _resolve(context: click.Context, option: click.Parameter, cwd: str | None) -> str | None:
    # Only "." and ".." are resolved. Anything else is matched as typed, because it may be a path on another machine.
    return os.path.abspath(cwd) if cwd and cwd.replace(os.sep, "/").split("/")[0] in (".", "..") else cwd


_cwd_option = click.option("--cwd", metavar="DIR", callback=_resolve, help="Only sessions of this folder; . is here.")


@click.command("list")
@_cwd_option
@click.option("--tag", help="Only sessions with this tag.")
@click.option("--pinned/--unpinned", default=None, help="Only pinned sessions, or only the others.")
@click.option("--archived", is_flag=True, help="The archived sessions, instead of the others.")
@click.option("--hide-blank", is_flag=True, help="Leave out sessions that have had no turn.")
@limit_options(50, "sessions")
@cursor_option
@client_options
async def list_command(target: Target, as_json: bool, hide_blank: bool, **params: Any) -> None:
    """List sessions, most recently prompted first."""
    async with connect(target, catch_up=True) as gateway:
        if is_temporary(target):
            await wait_for_index(gateway)
        listed = await read_pages(gateway, "session.list", hideBlank=hide_blank, **params)
    if as_json:
        return echo_json(listed)
    if listed["items"]:
        rows = [(row["sessionId"], local_time(row["updatedAt"]), _label(row)) for row in listed["items"]]
        table(("ID", "UPDATED", "TITLE"), rows)
    else:
        note("No sessions.")
    note_more(listed)
    if listed["pending"]:
        note(f"Titles and order may be behind: {count(listed['pending'], 'session')} not yet indexed.")


def _label(row: Any) -> str:
    flags = "".join(f"[{flag}] " for flag in _FLAGS if row[flag])
    return flags + title_of(row) + "".join(f" #{tag}" for tag in row["tags"])


@click.command("search")
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option("--session", "session_id", metavar="ID", help="Only this session.")
@_cwd_option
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
            await history_page(gateway, sessionId=session_id, limit=1)
        found = await read_pages(gateway, "session.search", query=" ".join(words), sessionId=session_id, **params)
    if as_json:
        return echo_json(found)
    for hit in found["items"]:
        echo((one_line(hit["sessionId"]), "cyan"), "  ", (title_of(hit), "bold"))
        echo("  ", *_highlighted(one_line(hit["snippet"]), hit["matches"]))
    if not found["items"]:
        note("No matches.")
    note_more(found)


def _highlighted(snippet: str, matches: list[list[int]]) -> list[tuple[str, str]]:
    parts, at = [], 0
    for start, end in sorted(matches):
        parts += [(snippet[at:start], ""), (snippet[max(at, start) : end], "bold reverse")]
        at = max(at, end)
    return [*parts, (snippet[at:], "")]
