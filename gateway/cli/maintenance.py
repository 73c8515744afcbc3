"""`sessiongate verify`, `repair`, `reindex`, `compact` and `stats`."""

from collections.abc import Callable
from typing import Any

import click

from gateway.cli.changes import id_to_change
from gateway.cli.connect import connect
from gateway.cli.options import Target, client_options
from gateway.cli.output import count, echo, echo_json, note, one_line, progress, report, size, table, title_of
from gateway.cli.requests import LARGEST_PAGE, all_session_ids, wait_for_index
from gateway.session_ids import resolve_ids
from persistence.errors import NotFound, SessionError

_ids_argument = click.argument("ids", metavar="[ID]...", nargs=-1)


async def _for_each(target: Target, method: str, label: str, ids: tuple[str, ...], **params: Any) -> list[Any]:
    """Call the method for each of the ids, or for every session. A failure becomes that result's `problem`."""
    results = []
    async with connect(target) as gateway:
        chosen = await resolve_ids(gateway, ids) or await all_session_ids(gateway)
        with progress(label) as advance:
            for done, session_id in enumerate(chosen):
                advance(done / len(chosen))
                try:
                    result = await gateway.call(method, sessionId=session_id, **params)
                except SessionError as error:
                    if isinstance(error, NotFound) and not ids:
                        continue  # It was deleted meanwhile.
                    result = {"problem": {"kind": error.kind, "cause": str(error)}}
                results.append({"sessionId": session_id, "problem": None, **result})
    return results


def _report(as_json: bool, results: list[Any], totals: Any, describe: Callable[[Any], str], summary: str) -> None:
    """Print a line for each session that has a problem or a description, and exit with 1 if any has a problem."""
    for result in [] if as_json else results:
        if problem := result["problem"]:
            echo((result["sessionId"], "cyan"), "  ", (problem["kind"], "red"), f": {problem['cause']}")
        elif text := describe(result):
            echo((result["sessionId"], "cyan"), f"  {text}")
        for bad in result.get("badAttachments", ()):
            echo((result["sessionId"], "cyan"), "  ", (f"{bad['kind']} attachment", "red"), f": {bad['url']}")
    report(as_json, {"items": results, **totals}, summary)
    kinds = {result["problem"]["kind"] for result in results if result["problem"]}
    if "damaged" in kinds:
        note("`sessiongate repair ID` salvages a damaged session, and keeps the original.")
    if has_bad_attachments := any(result.get("badAttachments") for result in results):
        note("A bad attachment harms only its own block. Uploading the same bytes again heals it.")
        note("A link that was written back after a redaction counts as missing too. Do not upload that file again.")
    if kinds or has_bad_attachments:
        raise SystemExit(1)


@click.command("verify")
@_ids_argument
@client_options
async def verify_command(target: Target, as_json: bool, ids: tuple[str, ...]) -> None:
    """Check every checksum and event of the logs, and their attachments.

    With no ID it checks all sessions, archived ones too. It changes no log, and exits with 1 if any has a problem.
    """

    def describe(result: Any) -> str:
        return f"sound; ends in {size(torn)} of a write that never finished" if (torn := result["tornBytes"]) else ""

    results = await _for_each(target, "session.verify", "Verifying", ids)
    problems = count(sum(bool(one["problem"]) + len(one.get("badAttachments", ())) for one in results), "problem")
    events = count(sum(result.get("events", 0) for result in results), "event")
    _report(as_json, results, {}, describe, f"Checked {count(len(results), 'session')}, {events}: {problems}.")


@click.command("repair")
@click.argument("session_id", metavar="ID")
@client_options
def repair_command(target: Target, as_json: bool, session_id: str) -> Any:
    """Salvage a damaged session.

    Every good commit is kept, and each bad stretch is filled from the index or from what can still be read of it.
    The original log is set aside. A sound log is left alone.
    """
    return _repair(target, as_json, id_to_change(target, session_id, "Repair {}?"))


async def _repair(target: Target, as_json: bool, session_id: str) -> None:
    async with connect(target) as gateway:
        result = await gateway.call("session.repair", sessionId=session_id)
    if as_json:
        return echo_json(result)
    if not result["repaired"]:
        return echo(f"{session_id} is sound. Nothing was changed.")
    echo(
        f"Repaired {session_id}: kept {count(result['keptEvents'], 'event')}, and lost {_lost(result['lostMessages'])}."
    )
    for loss in result["lost"]:
        where = "At the start" if loss["afterSeq"] < 0 else f"After event {loss['afterSeq']}"
        echo(f"{where}: {loss['cause']}")
        echo(f"  Recovered {count(loss['recovered'], 'message')} from the index, and lost {_lost(loss['messages'])}.")
        if ids := one_line(" to ".join(dict.fromkeys(loss["unchecked"][:1] + loss["unchecked"][-1:]))):
            echo(f"  Read {count(len(loss['unchecked']), 'message')} from the bad bytes, unchecked: {ids}")
    echo(f"The original is kept at {result['original']}.")


def _lost(messages: int | None) -> str:
    if messages is None:
        return "an unknown number of messages"
    return f"about {count(messages, 'message')}" if messages else "no messages"


@click.command("reindex")
@client_options
async def reindex_command(target: Target, as_json: bool) -> None:
    """Rebuild the cache from the logs, and wait for it."""
    async with connect(target, catch_up=True) as gateway:
        await gateway.call("gateway.reindex")
        await wait_for_index(gateway)
        status = await gateway.call("gateway.status")
    report(as_json, status, f"Indexed {count(status['sessions'], 'session')}.")


@click.command("compact")
@_ids_argument
@click.option("--upgrade", is_flag=True, help="Also rewrite logs of format version 1, to store each thing once.")
@client_options
async def compact_command(target: Target, as_json: bool, ids: tuple[str, ...], upgrade: bool) -> None:
    """Repack logs now, so that they take less disk.

    A running gateway does this by itself. With no ID it repacks all sessions. The events stay the same, and it is safe
    to interrupt. A session with an open turn is skipped.
    """

    def describe(result: Any) -> str:
        if not (skipped := result["skipped"]):
            return f"{result['bytesBefore']:,} -> {result['bytesAfter']:,} bytes"
        return f"skipped: {skipped}" if ids or not result.get("alreadyCompact") else ""

    results = await _for_each(target, "session.compact", "Compacting", ids, **({"upgrade": True} if upgrade else {}))
    before, after = (sum(result.get(key, 0) for result in results) for key in ("bytesBefore", "bytesAfter"))
    done = sum(1 for result in results if not (result["problem"] or result["skipped"]))
    summary = f"Compacted {done:,} of {count(len(results), 'session')}: {before:,} -> {after:,} bytes."
    _report(as_json, results, {"bytesBefore": before, "bytesAfter": after}, describe, summary)


@click.command("stats")
@click.option(
    "-n", "--limit", type=click.IntRange(1, LARGEST_PAGE), metavar="N", default=10, help="How many of the largest."
)
@client_options
async def stats_command(target: Target, as_json: bool, limit: int) -> None:
    """Show disk use, and the largest sessions."""
    async with connect(target, indexed=True) as gateway:
        stats = await gateway.call("gateway.stats", limit=limit)
    if as_json:
        return echo_json(stats)
    parts = {"Logs": "logBytes", "Cache": "cacheBytes", "Trash": "trashBytes", "Set aside": "asideBytes"}
    echo((f"{'Sessions':11}", "bold"), f"{stats['sessions']:,}")
    for label, key in parts.items():
        echo((f"{label:11}", "bold"), size(stats[key]))
    attached = stats.get("attachmentBytes", 0)  # An older gateway has none.
    echo((f"{'Attached':11}", "bold"), f"{size(attached)} in {count(stats.get('attachments', 0), 'attachment')}")
    echo((f"{'Total':11}", "bold"), size(attached + sum(stats[key] for key in parts.values())))
    if stats["largest"]:
        echo()
        table(("ID", "SIZE", "TITLE"), [(r["sessionId"], size(r["bytes"]), title_of(r)) for r in stats["largest"]])
