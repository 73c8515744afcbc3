"""`sessiongate verify`, `repair`, `reindex`, `compact` and `stats`."""

from typing import Any

import click

from gateway.cli.connect import Target, connect, is_private
from gateway.cli.listing import title_of
from gateway.cli.options import LARGEST_PAGE, catch_up, every_id, json_option, runs
from gateway.cli.output import count, note, progress, report, say, say_json, size, table
from persistence.errors import NotFound, SessionError

_sessions = click.argument("ids", metavar="[ID]...", nargs=-1)


async def _for_each(target: Target, method: str, label: str, ids: tuple[str, ...]) -> list[Any]:
    """A result for each of those sessions, or of all. One that fails has a `problem`, and stops no other."""
    results = []
    async with connect(target, create=False) as gateway:
        chosen = list(dict.fromkeys(ids)) or await every_id(gateway)
        with progress(label) as advance:
            for done, session_id in enumerate(chosen):
                advance(done / len(chosen))
                try:
                    result = await gateway.call(method, sessionId=session_id)
                except SessionError as error:
                    if isinstance(error, NotFound) and not ids:
                        continue  # It was deleted meanwhile.
                    result = {"problem": {"kind": error.kind, "cause": str(error)}}
                results.append({"sessionId": session_id, "problem": None, **result})
    return results


def _finish(results: list[Any]) -> None:
    if any(result["problem"] and result["problem"]["kind"] == "damaged" for result in results):
        note("`sessiongate repair ID` salvages a damaged session, and keeps the original.")
    if any(result["problem"] for result in results):
        raise SystemExit(1)


def _say_problem(result: Any) -> None:
    say((result["sessionId"], "cyan"), "  ", (result["problem"]["kind"], "red"), f": {result['problem']['cause']}")


@click.command("verify")
@_sessions
@json_option
@runs
async def verify_command(target: Target, as_json: bool, ids: tuple[str, ...]) -> None:
    """Check every checksum and event of the logs.

    With no ID it checks all sessions, archived ones too. It changes no log, and exits with 1 if any has a problem.
    """
    results = await _for_each(target, "session.verify", "Verifying", ids)
    if as_json:
        say_json({"items": results})
    else:
        for result in results:
            if result["problem"]:
                _say_problem(result)
            elif torn := result["tornBytes"]:
                say((result["sessionId"], "cyan"), f"  sound; ends in {size(torn)} of a write that never finished")
        bad = sum(1 for result in results if result["problem"])
        events = count(sum(result.get("events", 0) for result in results), "event")
        say(f"Checked {count(len(results), 'session')}, {events}: {count(bad, 'problem')}.")
    _finish(results)


@click.command("repair")
@click.argument("session_id", metavar="ID")
@json_option
@runs
async def repair_command(target: Target, as_json: bool, session_id: str) -> None:
    """Salvage a damaged session.

    Every good commit is kept, those after the damage too, and the original log is set aside. A sound log is left alone.
    """
    async with connect(target, create=False) as gateway:
        result = await gateway.call("session.repair", sessionId=session_id)
    if as_json:
        return say_json(result)
    if not result["repaired"]:
        return say(f"{session_id} is sound. Nothing was changed.")
    say(f"Repaired {session_id}: kept {count(result['keptEvents'], 'event')}.")
    for loss in result["lost"]:
        events = "an unknown number of events" if loss["events"] is None else count(loss["events"], "event")
        say(f"Lost {events} after seq {loss['afterSeq']} ({size(loss['bytes'])}): {loss['cause']}")
    say(f"The original is {result['original']} in the data folder.")


@click.command("reindex")
@json_option
@runs
async def reindex_command(target: Target, as_json: bool) -> None:
    """Rebuild the cache from the logs, and wait for it."""
    async with connect(target, catch_up=True, create=False) as gateway:
        await gateway.call("gateway.reindex")
        await catch_up(gateway)
        status = await gateway.call("gateway.status")
    report(as_json, status, f"Indexed {count(status['sessions'], 'session')}.")


@click.command("compact")
@_sessions
@json_option
@runs
async def compact_command(target: Target, as_json: bool, ids: tuple[str, ...]) -> None:
    """Repack idle logs so that they take less disk.

    With no ID it repacks all sessions. The events stay the same, and it is safe to interrupt. A session with an open
    turn, or that a client is following, is skipped.
    """
    results = await _for_each(target, "session.compact", "Compacting", ids)
    before, after = (sum(result.get(key, 0) for result in results) for key in ("bytesBefore", "bytesAfter"))
    if as_json:
        say_json({"items": results, "bytesBefore": before, "bytesAfter": after})
    else:
        for result in results:
            if result["problem"]:
                _say_problem(result)
            elif not result["skipped"]:
                say((result["sessionId"], "cyan"), f"  {result['bytesBefore']:,} -> {result['bytesAfter']:,} bytes")
            elif ids or result["skipped"] != "it is compact already":
                say((result["sessionId"], "cyan"), f"  skipped: {result['skipped']}")
        done = sum(1 for result in results if not (result["problem"] or result["skipped"]))
        say(f"Compacted {done:,} of {count(len(results), 'session')}: {before:,} -> {after:,} bytes.")
    _finish(results)


@click.command("stats")
@click.option(
    "-n", "--limit", type=click.IntRange(1, LARGEST_PAGE), metavar="N", default=10, help="How many of the largest."
)
@json_option
@runs
async def stats_command(target: Target, as_json: bool, limit: int) -> None:
    """Show disk use, and the largest sessions."""
    async with connect(target, catch_up=True, create=False) as gateway:
        if is_private(target):
            await catch_up(gateway)  # For the titles.
        stats = await gateway.call("gateway.stats", limit=limit)
    if as_json:
        return say_json(stats)
    parts = {"Logs": "logBytes", "Cache": "cacheBytes", "Trash": "trashBytes", "Set aside": "asideBytes"}
    say((f"{'Sessions':11}", "bold"), f"{stats['sessions']:,}")
    for label, key in parts.items():
        say((f"{label:11}", "bold"), size(stats[key]))
    say((f"{'Total':11}", "bold"), size(sum(stats[key] for key in parts.values())))
    if stats["largest"]:
        say()
        table(("ID", "SIZE", "TITLE"), [(r["sessionId"], size(r["bytes"]), title_of(r)) for r in stats["largest"]])
