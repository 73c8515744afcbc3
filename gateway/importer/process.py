"""Runs the importer beside a gateway, in a process of its own, because parsing would hold up the event loop.

The child reads its orders from stdin, and writes its reports to stdout, as lines of JSON.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from gateway.importer.ledger import Ledger
from gateway.monitoring.logs import start_logging

T = TypeVar("T")

_REPORT_SECONDS = 0.25


class Orders(msgspec.Struct):
    """What the child is told. It goes through a pipe, because other users can see a command line."""

    url: str
    token: str
    data: bytes  # The data folder's path, which need not be Unicode.
    database: str | None
    log_format: str
    tools: list[str] = []  # Those to import, for a child that does not take them all.

    def ledger(self) -> Ledger:
        # The gateway's port can change from one start to the next, so the ledger is named after its store.
        if self.database:
            return Ledger.of_url(self.database, self.token)
        return Ledger.of_folder(Path(os.fsdecode(self.data)))


async def run_child(module: str, orders: Orders, report_type: type[T], on_report: Callable[[T], None]) -> int:
    """Run a module's `main` until it ends, and return its exit status. Cancelling this kills it."""
    async with _child(module, orders) as child:
        assert child.stdout
        while (line := await child.stdout.readline()).endswith(b"\n"):
            on_report(msgspec.json.decode(line, type=report_type))
        return await child.wait()


@asynccontextmanager
async def _child(module: str, orders: Orders) -> AsyncIterator[asyncio.subprocess.Process]:
    child = await asyncio.create_subprocess_exec(
        # `-P` and PYTHONPATH make the child import the same code as we did, whatever the working directory.
        *(sys.executable, "-P", "-c", f"from {module} import main; main()"),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=2**24,
        start_new_session=True,  # Ctrl-C is meant for the gateway, which then ends the child.
    )
    assert child.stdin
    try:
        child.stdin.write(msgspec.json.encode(orders) + b"\n")
        yield child
    finally:
        child.stdin.close()
        with suppress(ProcessLookupError):
            child.kill()  # An import can stop at any point, and the next one goes on from there.
        await child.wait()


def take_orders() -> Orders:
    """A child calls this first. From then on, it ends when its gateway does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to every process of the console.
    if not (line := sys.stdin.buffer.readline()):
        raise SystemExit
    orders = msgspec.json.decode(line, type=Orders)
    start_logging(orders.log_format)
    threading.Thread(target=_end_with_gateway, daemon=True).start()
    return orders


def report(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


async def keep_reporting(status: Callable[[], object]) -> None:
    reported = None
    while True:
        if (text := msgspec.json.encode(status())) != reported:
            report(msgspec.Raw(reported := text))
        await asyncio.sleep(_REPORT_SECONDS)


def as_unicode(value: Path | str) -> str:
    """A file's name need not be Unicode, but a report must."""
    return str(value).encode(errors="replace").decode()


def _end_with_gateway() -> None:
    """The system closes our stdin however the gateway ends, even if it is killed."""
    os.read(0, 1)
    os._exit(0)
