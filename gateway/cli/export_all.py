"""`sessiongate export --all`: a file for each session."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import Literal

import click

from gateway.cli.connect import connect
from gateway.cli.destination import Write, destination
from gateway.cli.options import Target
from gateway.cli.output import count, echo, note, progress
from gateway.cli.requests import all_session_ids, read_pages
from gateway.formats.exports import EXPORTS
from gateway.remote import Remote, Unreachable
from persistence.errors import NotFound, SessionError
from persistence.names import name_of

_AT_ONCE = 4

_Result = Literal["whole", "damaged", "failed", "deleted"]


class _EarlierIsLonger(Exception):
    """What is left of a damaged session must not replace an export from before the damage."""


async def download(gateway: Remote, session_id: str, format: str, write: Write) -> None:
    async with gateway.transfer("GET", "/export", params={"sessionId": session_id, "format": format}) as response:
        async for piece in response.content.iter_any():
            write(piece)


async def export_all(target: Target, folder: Path, format: str) -> None:
    """Exits with 1 unless each session was written whole."""
    results, problems = Counter[_Result](), list[str]()
    async with connect(target) as gateway:
        ids = await all_session_ids(gateway)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        waiting = iter(ids)

        async def export_each() -> None:
            for session_id in waiting:
                path = folder / (name_of(session_id) + EXPORTS[format].suffixes[0])
                result, problem = await _export(gateway, session_id, format, path)
                results[result] += 1
                if problem:
                    problems.append(f"{result} {session_id}: {problem}")
                advance(results.total() / len(ids))

        with progress("Exporting") as advance:
            workers = [asyncio.create_task(export_each()) for _ in range(_AT_ONCE)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.wait(workers)
        trashed = len((await read_pages(gateway, "trash.list", None))["items"])
    for problem in sorted(problems):
        note(problem)
    short = "".join(f", {results[result]:,} {result}" for result in ("damaged", "failed") if results[result])
    echo(f"Exported {count(results['whole'], 'session')} to {click.format_filename(folder)} as {format}{short}.")
    if trashed:
        echo(f"Left out {count(trashed, 'session')} in the trash. `sessiongate restore ID` brings one back.")
    if problems:
        raise SystemExit(1)


async def _export(gateway: Remote, session_id: str, format: str, path: Path) -> tuple[_Result, str | None]:
    size = 0

    def counted(piece: bytes) -> None:
        nonlocal size
        size += len(piece)
        write(piece)

    try:
        with destination(path) as write:
            await download(gateway, session_id, format, counted)
            damage = await _damage(gateway, session_id)
            if damage and path.is_file() and path.stat().st_size > size:
                raise _EarlierIsLonger
    except _EarlierIsLonger:
        return "damaged", f"{damage}; kept the earlier {path.name}, which is longer"
    except NotFound:
        return "deleted", None
    except (SessionError, click.ClickException) as error:
        return "failed", str(error)
    except Unreachable as error:
        await gateway.call("gateway.status")  # If the gateway itself is gone, this ends the command.
        return "failed", str(error)
    return ("damaged", f"{damage}; {path.name} has what can be read") if damage else ("whole", None)


async def _damage(gateway: Remote, session_id: str) -> str | None:
    """An export succeeds without what is unreadable, and the list may not know of the damage yet. So this checks."""
    verified = await gateway.call("session.verify", sessionId=session_id)
    if verified["problem"]:
        return str(verified["problem"]["cause"])
    bad = verified.get("badAttachments")  # An older gateway has none.
    return f"{count(len(bad), 'attachment')} missing or corrupt" if bad else None
