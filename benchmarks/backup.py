"""A first and a repeated backup of 5,000 sessions and a 200 MB attachment: `python -m benchmarks.backup [URL]`.

With the URL of a PostgreSQL server, the store is first migrated to a scratch database there.
"""

import asyncio
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import click

from benchmarks import corpus, report
from benchmarks.databases import scratch_database
from benchmarks.report import Row
from benchmarks.stores import Store
from benchmarks.turns import Figures, interleave
from gateway.core import Gateway
from gateway.remote import Remote
from gateway.settings import Settings
from gateway.transport.server import listen

_COMMAND = [sys.executable, "-m", "gateway"]
_MEGABYTES_A_SESSION = 200 / 5000


async def _megabytes(count: int) -> AsyncIterator[bytes]:
    for _ in range(count):
        yield os.urandom(10**6)


async def _write(settings: Settings, sessions: int, megabytes: int) -> None:
    """Add a message to each of some sessions. The first one also gets an attachment."""
    async with Gateway(settings) as gateway, listen(gateway) as at, Remote(at.url, at.token) as remote:
        digest = await gateway.store.blobs.upload("", _megabytes(megabytes))
        content = [{"type": "file", "url": f"/blobs/{digest}", "mediaType": "video/mp4"}]
        for number in range(sessions):
            message = {"role": "user", "content": content}
            await remote.call("history.append", sessionId=corpus.header(number)["id"], messages=[message])
            content = [{"type": "text", "text": "One more question."}]


def _back_up(work: str, *arguments: str) -> dict[str, float]:
    before, start = os.times(), time.perf_counter()
    done = json.loads(subprocess.check_output([*_COMMAND, "backup", "--json", *arguments]))
    seconds, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return {f"{work}: elapsed": seconds, f"{work}: CPU": cpu, f"{work}: copied": done["bytesCopied"] / 1e6}


def _in_new_store(server: str | None, sessions: int) -> Figures:
    with tempfile.TemporaryDirectory() as work, scratch_database(server) as flags:
        data = Store(Path(work), corpus.Shape(sessions, 20)).path
        database = flags[1] if flags else None
        settings = Settings(data=data, database=database, port=0, token="benchmark", catch_up=False, upkeep=False)
        if database:
            migrate = [*_COMMAND, "migrate", "--from", str(data), "--to", database]
            subprocess.check_call(migrate, stdout=subprocess.DEVNULL)
        arguments = [f"{work}/backup", *(flags or ["--data", str(data)])]
        asyncio.run(_write(settings, sessions=1, megabytes=math.ceil(sessions * _MEGABYTES_A_SESSION)))
        figures = _back_up("The first", *arguments) | _back_up("Nothing is new", *arguments)
        asyncio.run(_write(settings, sessions=min(100, sessions), megabytes=1))
        figures |= _back_up("Some sessions grew", *arguments)
        return figures | _back_up("With `--verify-all`", "--verify-all", *arguments)


@click.command()
@click.argument("server", metavar="[URL]", required=False)
@click.option("--sessions", type=click.IntRange(1), default=5000, show_default=True, help="The upload grows with them.")
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="Each has a new store.")
def main(server: str | None, sessions: int, runs: int) -> None:
    """Measure a first backup, and some that follow it."""
    (got,) = interleave(runs, partial(_in_new_store, server, sessions))
    rows = [Row(name, samples, "MB" if name.endswith("copied") else "s") for name, samples in got.items()]
    click.echo(report.figures(rows, runs))


if __name__ == "__main__":
    main()
