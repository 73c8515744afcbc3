"""`sessiongate secrets`."""

import asyncio
import sys
from collections.abc import Collection, Sequence
from hashlib import sha256
from math import ceil
from typing import Any

import click

from gateway.cli.connect import connect
from gateway.cli.key_rules import Rules
from gateway.cli.key_search import Found, KeySearch
from gateway.cli.options import Target, client_options
from gateway.cli.output import count, echo, echo_json, note, progress, table
from gateway.cli.redact import ids_to_redact, note_unfinished, place_of, redact, show_redacted
from gateway.cli.requests import all_session_ids, read_pages
from gateway.remote import Remote
from gateway.session_ids import resolve_ids
from gateway.sessions.redaction.target import LONGEST
from persistence.errors import NotFound

_CONFIDENCES = "high", "medium", "low"


@click.command("secrets")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--redact", "chosen", metavar="KEY", multiple=True, help="Redact the key with this id, or `all`.")
@client_options
def secrets_command(target: Target, as_json: bool, ids: tuple[str, ...], chosen: tuple[str, ...]) -> None:
    """List likely keys and passwords, masked, and redact those that are chosen.

    With no ID it searches all sessions. It searches old versions, text attachments and the trash too. On a terminal it
    then asks which keys to redact. A key that has leaked must still be revoked.
    """
    search, whole_ids = asyncio.run(_search(target, ids_to_redact(target, ids) if chosen else ids, Rules()))
    keys = sorted(search.found.values(), key=lambda found: _rank(found.key.confidence))
    listed = _masked({"items": [_item(found) for found in keys], "unread": search.unread}, search.found)
    if not as_json:
        _show(listed)
        if keys and not chosen and sys.stdin.isatty() and sys.stdout.isatty():
            answer = click.prompt("Redact which? Give their ids or `all`, or press Enter", "", show_default=False)
            chosen = tuple(answer.replace(",", " ").split())
    if texts := _texts_of(keys, chosen):
        result = _masked(asyncio.run(_redact(target, texts, whole_ids)), search.found)
        show_redacted(result, listed | {"redacted": result}, as_json)
    elif as_json:
        echo_json(listed)
    elif keys:
        note("`sessiongate secrets --redact KEY` removes one. Revoke it as well.")


async def _search(target: Target, ids: Sequence[str], rules: Rules) -> tuple[KeySearch, list[str]]:
    async with connect(target) as gateway:
        await note_unfinished(gateway)
        ids = await resolve_ids(gateway, ids, "both")
        search, sessions = KeySearch(gateway, rules), await _sessions(gateway, ids)
        with progress("Searching") as advance:
            for done, session in enumerate(sessions):
                advance(done / len(sessions))
                await search.search(*session)
    return search, ids


async def _sessions(gateway: Remote, ids: Sequence[str]) -> list[tuple[Any, int | None]]:
    """The summary of each session to search, and when it was deleted."""
    sessions: list[tuple[Any, int | None]] = [(row, None) for row in (await _summaries(gateway)).values()]
    trash = await read_pages(gateway, "trash.list", None)
    sessions += [(item["session"], item["deletedAt"]) for item in trash["items"]]
    if missing := set(ids) - {row["sessionId"] for row, _ in sessions}:
        raise NotFound(f"no session {min(missing)!r}")
    return [session for session in sessions if not ids or session[0]["sessionId"] in ids]


async def _summaries(gateway: Remote) -> dict[str, Any]:
    """A session that moves while the list is being read may be missed by it, and then has only its id."""
    rows = {id: {"sessionId": id} for id in await all_session_ids(gateway)}
    for archived in (False, True):
        listed = await read_pages(gateway, "session.list", None, archived=archived)
        rows |= {row["sessionId"]: row for row in listed["items"]}
    return rows


async def _redact(target: Target, texts: Sequence[str], ids: Sequence[str]) -> Any:
    async with connect(target) as gateway:
        return await redact(gateway, texts, ids)


def _texts_of(keys: Sequence[Found], chosen: Collection[str]) -> list[str]:
    """Longest first, because redacting a key that is part of another would leave the rest of that one."""
    if set(chosen) - {"all", *(_id_of(found.key.text) for found in keys)}:
        # What was given is not repeated, in case it is the key itself.
        raise click.ClickException("no key has that id, so nothing was redacted; give one from the column KEY")
    texts = [found.key.text for found in keys if "all" in chosen or _id_of(found.key.text) in chosen]
    return [part for text in sorted(texts, key=len, reverse=True) for part in _in_parts(text)]


def _in_parts(text: str) -> list[str]:
    """A private key can be longer than one redaction takes."""
    length = ceil(len(text) / ceil(len(text) / LONGEST))
    return [text[start : start + length] for start in range(0, len(text), length)]


def _show(listed: Any) -> None:
    rows = [
        (one["id"], one["rule"], one["confidence"], one["masked"], _where(one["places"])) for one in listed["items"]
    ]
    if rows:
        table(("KEY", "KIND", "CONFIDENCE", "MASKED", "WHERE"), rows)
    for session in listed["unread"]:
        echo((place_of(session), "cyan"), "  ", ("not searched to its end", "red"), f": {session['cause']}")
    echo(f"Found {count(len(rows), 'likely key')}.")


def _where(places: Sequence[Any]) -> str:
    first, more = places[0], f", and {count(len(places) - 1, 'more session')}" if places[1:] else ""
    event = "its cwd" if first["seq"] is None else f"seq {first['seq']}"
    what = event if first["messageId"] is None else f"message {first['messageId']}"
    return f"{place_of(first)}, {what}{more}"


def _item(found: Found) -> dict[str, Any]:
    text, rule, confidence = found.key
    return {"id": _id_of(text), "rule": rule, "confidence": confidence, "masked": _mask(text), "places": found.places}


def _rank(confidence: str) -> int:
    return _CONFIDENCES.index(confidence) if confidence in _CONFIDENCES else len(_CONFIDENCES)


def _id_of(key: str) -> str:
    """It stays the same from one run to the next, unlike a number in the list."""
    return sha256(key.encode()).hexdigest()[:8]


def _mask(key: str) -> str:
    """At most a quarter of it, which is enough to tell it from its owner's other keys."""
    return f"{key[: min(10, len(key) // 6)]}...{key[len(key) - min(4, len(key) // 12) :]}"


def _masked(value: Any, keys: Collection[str]) -> Any:
    """An id or the cause of some damage can hold a key too."""
    match value:
        case list():
            return [_masked(item, keys) for item in value]
        case dict():
            return {name: _masked(item, keys) for name, item in value.items()}
        case str():
            for key in keys:
                value = value.replace(key, _mask(key))
    return value
