"""`sessiongate redact`."""

import codecs
import sys
from collections.abc import Sequence
from typing import Any

import click

from gateway.cli.changes import id_to_change
from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options
from gateway.cli.output import count, echo, local_time, note, report
from gateway.remote import Remote
from gateway.sessions.redaction.target import LONGEST
from persistence.errors import NotFound

_MOST_BYTES = 4 * LONGEST + 8  # Anything longer is refused by the gateway, whatever its encoding.


@click.command("redact")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@client_options
def redact_command(target: Target, as_json: bool, ids: tuple[str, ...]) -> Any:
    """Put [redacted] in place of a text, which is read from standard input.

    With an ID it covers that session and its forks, and with none all sessions. Either way it covers the trash. It
    cannot be undone, and exits with 1 if the text may be left anywhere. A key that has leaked must still be revoked.
    """
    # Ctrl-C would not end a prompt inside the event loop.
    return _redact(target, as_json, ids_to_redact(target, ids), _read_text())


def ids_to_redact(target: Target, typed: Sequence[str]) -> list[str]:
    return [id_to_change(target, one, "Redact from {}?", among="both", can_undo=False) for one in typed]


async def _redact(target: Target, as_json: bool, ids: Sequence[str], text: str) -> None:
    async with connect(target) as gateway:
        await note_unfinished(gateway)
        try:
            result = await redact(gateway, [text], ids)
        except NotFound:  # The id is not repeated, in case it is the text itself.
            raise NotFound("no session has that id; the text to redact is read from standard input") from None
    show_redacted(result, result, as_json)


async def redact(gateway: Remote, texts: Sequence[str], ids: Sequence[str]) -> Any:
    """Redact each text from these sessions, or else from all, and add up the results."""
    total: dict[str, Any] = {}
    for text in texts:
        for params in [{"sessionId": id} for id in dict.fromkeys(ids)] or [{}]:
            result = await gateway.call("session.redact" if params else "gateway.redact", text=text, **params)
            total = {key: total[key] + value if total else value for key, value in result.items()}
    return total


async def note_unfinished(gateway: Remote) -> None:
    for session_id in (await gateway.call("gateway.status")).get("unfinishedRedactions", ()):
        what = "all sessions" if session_id is None else f"session {session_id}"
        note(f"An earlier redaction of {what} has not finished. Its text may remain until it is redacted again.")


def show_redacted(result: Any, json: Any, as_json: bool) -> None:
    """This exits with 1 if the text was left anywhere."""
    by_place: dict[str, list[Any]] = {}  # A session has an item for each text.
    for item in result["items"]:
        by_place.setdefault(place_of(item), []).append(item)
    if not as_json:
        for place, items in by_place.items():
            stopped = "; the model's reply was stopped" if any(item["stoppedReply"] for item in items) else ""
            echo((place, "cyan"), f"  {count(sum(item['replacements'] for item in items), 'place')}{stopped}")
        for original in result["removedOriginals"]:
            echo(f"Removed the original {original}.")
        if result["removedUploads"]:
            echo(f"Removed {count(result['removedUploads'], 'unused upload')}.")
        for item in result["left"]:
            echo((place_of(item), "cyan"), "  ", ("text may remain", "red"), f": {item['cause']}")
    sessions = count(len(by_place), "session")
    report(as_json, json, f"Redacted {count(result['replacements'], 'place')} in {sessions}.")
    if result["left"]:
        raise SystemExit(1)


def place_of(item: Any) -> str:
    deleted = "" if item["deletedAt"] is None else f" (deleted {local_time(item['deletedAt'])})"
    return f"{item['sessionId'] or 'An unused upload'}{deleted}"


def _read_text() -> str:
    """An argument would be kept in the shell's history, and shown in the list of processes."""
    if sys.stdin.isatty():
        return str(click.prompt("Text to redact (hidden)", hide_input=True, err=True))
    data = sys.stdin.buffer.read(_MOST_BYTES)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # Windows PowerShell writes files so.
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise click.ClickException("standard input is not UTF-8 text") from None
