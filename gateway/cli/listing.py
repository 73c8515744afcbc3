"""`sessiongate list` and `search`."""

import os
from typing import Any

import click

from gateway.cli.connect import Target, connect, is_private
from gateway.cli.options import catch_up, cursor_option, gather, json_option, paging, ready_page, runs
from gateway.cli.output import count, note, one_line, say, say_json, table, when

_FLAGS = ("damaged", "running", "pinned", "archived", "blank")


def _folder(context: click.Context, option: click.Parameter, cwd: str | None) -> str | None:
    # Anything else is matched as typed: it may be a path of another machine.
    return os.path.abspath(cwd) if cwd and cwd.replace(os.sep, "/").split("/")[0] in (".", "..") else cwd


_cwd_option = click.option("--cwd", metavar="DIR", callback=_folder, help="Only sessions of this folder; . is here.")


def title_of(session: Any) -> str:
    return one_line(session["title"] or "(untitled)")


@click.command("list")
@_cwd_option
@click.option("--tag", help="Only sessions with this tag.")
@click.option("--pinned/--unpinned", default=None, help="Only pinned sessions, or only the others.")
@click.option("--archived", is_flag=True, help="The archived sessions, instead of the others.")
@click.option("--hide-blank", "hide_blank", is_flag=True, help="Leave out sessions that have had no turn.")
@paging(50, "sessions")
@cursor_option
@json_option
@runs
async def list_command(target: Target, as_json: bool, limit: int | None, hide_blank: bool, **params: Any) -> None:
    """List sessions, most recently prompted first."""
    async with connect(target, catch_up=True, create=False) as gateway:
        if is_private(target):
            await catch_up(gateway)
        listed = await gather(gateway, "session.list", limit, hideBlank=hide_blank, **params)
    if as_json:
        return say_json(listed)
    if listed["items"]:
        table(("ID", "UPDATED", "TITLE"), [(r["sessionId"], when(r["updatedAt"]), _label(r)) for r in listed["items"]])
    else:
        note("No sessions.")
    note_more(listed)
    if listed["pending"]:
        note(f"Titles and order may be behind: {count(listed['pending'], 'session')} not yet indexed.")


def _label(row: Any) -> str:
    flags = "".join(f"[{flag}] " for flag in _FLAGS if row[flag])
    return flags + title_of(row) + "".join(f" #{tag}" for tag in row["tags"])


def note_more(page: Any) -> None:
    if page["nextCursor"]:
        note(f"There are more: add --all, or --cursor {page['nextCursor']}")


@click.command("search")
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option("--session", "session_id", metavar="ID", help="Only this session.")
@_cwd_option
@paging(20, "matches")
@cursor_option
@json_option
@runs
async def search_command(
    target: Target, as_json: bool, words: tuple[str, ...], session_id: str | None, limit: int | None, **params: Any
) -> None:
    """Find messages that hold every word, newest first.

    Case and accents do not matter. For a phrase, keep the double quotes from the shell: '"connection reset"'.
    """
    async with connect(target, catch_up=session_id is None, create=False) as gateway:
        if session_id is None:
            await catch_up(gateway)
        else:
            await ready_page(gateway, sessionId=session_id, limit=1)
        found = await gather(gateway, "session.search", limit, query=" ".join(words), sessionId=session_id, **params)
    if as_json:
        return say_json(found)
    for hit in found["items"]:
        say((one_line(hit["sessionId"]), "cyan"), "  ", (title_of(hit), "bold"))
        say("  ", *_highlighted(one_line(hit["snippet"]), hit["matches"]))
    if not found["items"]:
        note("No matches.")
    note_more(found)


def _highlighted(snippet: str, matches: list[list[int]]) -> list[tuple[str, str]]:
    parts, at = [], 0
    for start, end in sorted(matches):
        parts += [(snippet[at:start], ""), (snippet[max(at, start) : end], "bold reverse")]
        at = max(at, end)
    return [*parts, (snippet[at:], "")]
