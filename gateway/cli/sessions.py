"""`sessiongate rename`, `archive`, `fork`, `delete`, `restore` and `trash`."""

import asyncio
from typing import Any

import click

from gateway.cli.changes import id_to_change
from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options, confirm, cursor_option, limit_options, yes_option
from gateway.cli.output import count, echo_json, local_time, note, note_more, report, size, table, title_of
from gateway.cli.requests import read_pages
from gateway.session_ids import check_id

_id_argument = click.argument("session_id", metavar="ID")


def _call(target: Target, method: str, **params: Any) -> Any:
    async def call() -> Any:
        async with connect(target) as gateway:
            return await gateway.call(method, **params)

    return asyncio.run(call())


@click.command("rename")
@_id_argument
@click.argument("title")
@client_options
def rename_command(target: Target, as_json: bool, session_id: str, title: str) -> None:
    """Set a session's title.

    An empty TITLE, "", goes back to the start of the first prompt.
    """
    session_id = id_to_change(target, session_id, "Rename {}?")
    result = _call(target, "session.update", sessionId=session_id, title=title or None)
    report(as_json, result, f"Renamed {session_id}: {title_of(result['session'])}")


@click.command("archive")
@_id_argument
@click.option("--undo", is_flag=True, help="Put it back in the list.")
@client_options
def archive_command(target: Target, as_json: bool, session_id: str, undo: bool) -> None:
    """Take a session out of the list.

    It can still be shown and searched, and `list --archived` lists it.
    """
    session_id = id_to_change(target, session_id, "Unarchive {}?" if undo else "Archive {}?")
    result = _call(target, "session.update", sessionId=session_id, archived=not undo)
    report(as_json, result, f"{'Unarchived' if undo else 'Archived'} {session_id}")


@click.command("fork")
@_id_argument
@click.option("--at-seq", type=int, metavar="SEQ", help="Copy through this event and the rest of its turn.")
@click.option("--id", "new_id", metavar="ID", help="The copy's id.  [default: a random one]")
@client_options
def fork_command(target: Target, as_json: bool, session_id: str, at_seq: int | None, new_id: str | None) -> None:
    """Copy a session, and print the copy's id.

    A turn that is still open is left out. `show --json` gives each message's seq.
    """
    if new_id is not None:
        check_id(new_id, "session")
    session_id = id_to_change(target, session_id, "Fork {}?")
    result = _call(target, "session.fork", sessionId=session_id, atSeq=at_seq, newSessionId=new_id)
    report(as_json, result, result["session"]["sessionId"])


@click.command("delete")
@_id_argument
@click.option("--purge", is_flag=True, help="Remove its text for good, from the trash and the caches too.")
@yes_option
@client_options
def delete_command(target: Target, as_json: bool, session_id: str, purge: bool, yes: bool) -> None:
    """Move a session to the trash, or purge it.

    With --yes or in a script, --purge needs the whole id.
    """
    typed, question = session_id, "Purge {}?" if purge else "Move {} to the trash?"
    # The trash counts too, so that a command which is run again finds the same session, and not the next one.
    session_id = id_to_change(target, typed, question, among="both", can_undo=not purge, always_ask=True, yes=yes)
    if as_json and session_id != typed:
        note(f"{typed} stands for {session_id}.")
    result = _call(target, "session.delete", sessionId=session_id, purge=purge)
    trashed = f"Moved {session_id} to the trash. `sessiongate restore` brings it back."
    report(as_json, result, f"Purged {session_id}" if purge else trashed)


@click.command("restore")
@_id_argument
@click.option("--deleted-at", type=int, metavar="MS", help="Which copy, from `trash --json`.  [default: the last]")
@client_options
def restore_command(target: Target, as_json: bool, session_id: str, deleted_at: int | None) -> None:
    """Bring a session back from the trash."""
    session_id = id_to_change(target, session_id, "Restore {}?", among="trashed")
    result = _call(target, "session.restore", sessionId=session_id, deletedAt=deleted_at)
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
        result = _call(target, "trash.empty")
        report(as_json, result, f"Purged {count(result['purged'], 'session')}")
    else:
        asyncio.run(_list_trash(target, as_json, limit, cursor))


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
