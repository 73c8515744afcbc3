"""`sessiongate rename`, `archive`, `fork`, `delete`, `restore` and `trash`."""

import asyncio
from contextlib import suppress
from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options, confirm, cursor_option, limit_options, will_ask, yes_option
from gateway.cli.output import count, echo_json, local_time, note, note_more, report, size, table, title_of
from gateway.cli.requests import read_pages
from gateway.session_ids import Among, resolve_id
from persistence.errors import NotFound, SessionError

_id_argument = click.argument("session_id", metavar="ID")


async def _call(target: Target, method: str, typed: str, among: Among = "present", **params: Any) -> tuple[str, Any]:
    """Call a method on the session whose id begins with `typed`. Returns the whole id, and the result."""
    async with connect(target) as gateway:
        session_id = await resolve_id(gateway, typed, among)
        return session_id, await gateway.call(method, sessionId=session_id, **params)


@click.command("rename")
@_id_argument
@click.argument("title")
@client_options
async def rename_command(target: Target, as_json: bool, session_id: str, title: str) -> None:
    """Set a session's title.

    An empty TITLE, "", goes back to the start of the first prompt.
    """
    session_id, result = await _call(target, "session.update", session_id, title=title or None)
    report(as_json, result, f"Renamed {session_id}: {title_of(result['session'])}")


@click.command("archive")
@_id_argument
@click.option("--undo", is_flag=True, help="Put it back in the list.")
@client_options
async def archive_command(target: Target, as_json: bool, session_id: str, undo: bool) -> None:
    """Take a session out of the list.

    It can still be shown and searched, and `list --archived` lists it.
    """
    session_id, result = await _call(target, "session.update", session_id, archived=not undo)
    report(as_json, result, f"{'Unarchived' if undo else 'Archived'} {session_id}")


@click.command("fork")
@_id_argument
@click.option("--at-seq", type=int, metavar="SEQ", help="Copy through this event and the rest of its turn.")
@click.option("--id", "new_id", metavar="ID", help="The copy's id.  [default: a random one]")
@client_options
async def fork_command(target: Target, as_json: bool, session_id: str, at_seq: int | None, new_id: str | None) -> None:
    """Copy a session, and print the copy's id.

    A turn that is still open is left out. `show --json` gives each message's seq.
    """
    _, result = await _call(target, "session.fork", session_id, atSeq=at_seq, newSessionId=new_id)
    report(as_json, result, result["session"]["sessionId"])


@click.command("delete")
@_id_argument
@click.option("--purge", is_flag=True, help="Remove its text for good, from the trash and the caches too.")
@yes_option
@client_options
def delete_command(target: Target, as_json: bool, session_id: str, purge: bool, yes: bool) -> None:
    """Move a session to the trash, or purge it.

    When nobody is asked first, --purge needs the whole id, and s1 never stands for s10.
    """
    if will_ask(yes):
        session_id, name = asyncio.run(_identify(target, session_id))
        confirm(yes, f"Purge {name}? This cannot be undone." if purge else f"Move {name} to the trash?")
    asyncio.run(_delete(target, as_json, session_id, purge))


async def _identify(target: Target, typed: str) -> tuple[str, str]:
    """The whole id, and what to call the session in a question."""
    async with connect(target) as gateway:
        session_id = await resolve_id(gateway, typed, "both")
        with suppress(SessionError):  # It may be in the trash, or unreadable.
            peek = await gateway.call("session.peek", sessionId=session_id)
            return session_id, f"{session_id} ({title_of(peek['session'])})"
    return session_id, session_id


async def _delete(target: Target, as_json: bool, typed: str, purge: bool) -> None:
    async with connect(target) as gateway:
        # The trash counts too, so that a command which is run again finds the same session, and not the next one.
        if (session_id := await resolve_id(gateway, typed, "both")) != typed:
            # A purge leaves no trace, so what was typed may be the whole id of a session that has already gone.
            if purge or session_id[len(typed) - 1 :].isdecimal():
                raise NotFound(f"no session {typed!r}; if you mean {session_id!r}, give its whole id")
            if as_json:
                note(f"{typed} stands for {session_id}.")
        result = await gateway.call("session.delete", sessionId=session_id, purge=purge)
    trashed = f"Moved {session_id} to the trash. `sessiongate restore` brings it back."
    report(as_json, result, f"Purged {session_id}" if purge else trashed)


@click.command("restore")
@_id_argument
@click.option("--deleted-at", type=int, metavar="MS", help="Which copy, from `trash --json`.  [default: the last]")
@client_options
async def restore_command(target: Target, as_json: bool, session_id: str, deleted_at: int | None) -> None:
    """Bring a session back from the trash."""
    session_id, result = await _call(target, "session.restore", session_id, "trashed", deletedAt=deleted_at)
    report(as_json, result, f"Restored {session_id}: {title_of(result['session'])}")


@click.command("trash")
@click.option("--empty", is_flag=True, help="Purge everything in the trash.")
@yes_option
@limit_options(50, "sessions to list")
@cursor_option
@client_options
def trash_command(target: Target, as_json: bool, empty: bool, yes: bool, limit: int | None, cursor: str | None) -> None:
    """List deleted sessions, or purge them all."""
    if empty:
        confirm(yes, "Purge every session in the trash? This cannot be undone.")
        asyncio.run(_empty_trash(target, as_json))
    else:
        asyncio.run(_list_trash(target, as_json, limit, cursor))


async def _empty_trash(target: Target, as_json: bool) -> None:
    async with connect(target) as gateway:
        result = await gateway.call("trash.empty")
    report(as_json, result, f"Purged {count(result['purged'], 'session')}")


async def _list_trash(target: Target, as_json: bool, limit: int | None, cursor: str | None) -> None:
    async with connect(target) as gateway:
        listed = await read_pages(gateway, "trash.list", limit, cursor)
    if as_json:
        return echo_json(listed)
    if not listed["items"]:
        return note("The trash is empty.")
    rows = [
        (item["session"]["sessionId"], local_time(item["deletedAt"]), size(item["bytes"]), title_of(item["session"]))
        for item in listed["items"]
    ]
    table(("ID", "DELETED", "SIZE", "TITLE"), rows)
    note_more(listed)
