"""`sessiongate list` and `search`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options, cursor_option, limit_options
from gateway.cli.output import count, echo, echo_json, local_time, note, note_more, one_line, table, title_of
from gateway.cli.requests import history_page, read_pages, wait_for_index
from projections.filters import FILTERS, SEARCH_FILTERS, Filter

_FLAGS = ("damaged", "running", "pinned", "archived", "blank")


def _resolve(context: click.Context, option: click.Parameter, cwd: str | None) -> str | None:
    # Only "." and ".." are resolved. Anything else is matched as typed, because it may be a path on another machine.
    return os.path.abspath(cwd) if cwd and cwd.replace(os.sep, "/").split("/")[0] in (".", "..") else cwd


def _filter_options(filters: Sequence[Filter]) -> Callable[[Any], Any]:
    """One option for each filter. The command gets its value under the name that the API has for it."""

    def add(command: Any) -> Any:
        for filter in reversed(filters):
            flag, (first, *rest) = filter.name.replace("_", "-"), filter.name.split("_")
            extras = _EXTRAS.get(filter.name, {})
            if filter.type is bool:
                flag += f"/--un{flag}" if filter.default is None else ""
                extras = {"is_flag": True, "default": filter.default}
            name = first + "".join(map(str.capitalize, rest))
            command = click.option(f"--{flag}", name, help=filter.help, **extras)(command)
        return command

    return add


_EXTRAS: dict[str, dict[str, Any]] = {"cwd": {"metavar": "DIR", "callback": _resolve}}


@click.command("list")
@_filter_options(FILTERS)
@limit_options(50, "sessions")
@cursor_option
@client_options
async def list_command(target: Target, as_json: bool, **params: Any) -> None:
    """List sessions, most recently prompted first."""
    async with connect(target, indexed=True) as gateway:
        listed = await read_pages(gateway, "session.list", **params)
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
@_filter_options(SEARCH_FILTERS)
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
    for start, end in matches:  # They come in order, and never overlap.
        parts += [(snippet[at:start], ""), (snippet[start:end], "bold reverse")]
        at = end
    return [*parts, (snippet[at:], "")]
