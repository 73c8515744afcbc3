"""A first and a repeated backup of 5,000 sessions and a 200 MB attachment: `python -m benchmarks.backup [URL]`.

With the URL of an empty PostgreSQL database, the store is first migrated there.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks import corpus
from benchmarks.stores import Store
from gateway.core import Gateway
from gateway.remote import Remote
from gateway.settings import Settings
from gateway.transport.server import listen

_COMMAND = [sys.executable, "-m", "gateway"]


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


def _measure(label: str, *arguments: str) -> None:
    before, start = os.times(), time.perf_counter()
    done = json.loads(subprocess.check_output([*_COMMAND, "backup", "--json", *arguments]))
    seconds, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{label:22}{seconds:6.1f} s{cpu:6.1f} s of CPU{done['copied']:7,} files{done['bytesCopied']:13,} bytes")


def main(database: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as work:
        data = Store(Path(work), corpus.Shape(5000, 20)).path
        settings = Settings(data=data, database=database, port=0, token="benchmark", catch_up=False, upkeep=False)
        if database:
            subprocess.check_call([*_COMMAND, "migrate", "--from", str(data), "--to", database])
        arguments = [f"{work}/backup", *(["--database", database] if database else ["--data", str(data)])]
        asyncio.run(_write(settings, sessions=1, megabytes=200))
        _measure("First", *arguments)
        _measure("Nothing new", *arguments)
        asyncio.run(_write(settings, sessions=100, megabytes=1))
        _measure("100 sessions grew", *arguments)
        _measure("With --verify-all", "--verify-all", *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
