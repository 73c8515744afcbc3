"""A cache database as the gateway sees it: jobs go to its writer, and reads to a few connections of their own."""

import asyncio
import os
import secrets
import shutil
import sqlite3
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiosqlite
import msgspec

from persistence.folder import Folder
from projections.jobs import Job, Order, Report
from projections.sqlite.layout import is_ruin
from projections.sqlite.reader import Reader
from projections.sqlite.writer import Writer

_READERS = 4
_WORKER = "import sys; sys.path.append(sys.argv[1]); from projections.sqlite.worker import main; main(*sys.argv[2:])"

_decode_report = msgspec.json.Decoder(Report).decode


class Unavailable(Exception):
    """The cache cannot answer. If it is `ruined`, it never will."""

    def __init__(self, cause: str, ruined: bool = False) -> None:
        super().__init__(cause)
        self.ruined = ruined


class Cache:
    def __init__(self, reader_uri: str, lock_wait: float) -> None:
        self._reader_uri = reader_uri
        self._lock_wait = lock_wait
        self._idle: list[aiosqlite.Connection] = []
        self._slots = asyncio.Semaphore(_READERS)

    @asynccontextmanager
    async def read(self) -> AsyncIterator[Reader]:
        """A consistent view. Any failure of the database inside the block comes out as Unavailable."""
        async with self._slots:
            pool, db = self._idle, None
            try:
                db = pool.pop() if pool else await self._connect()
                if not db.in_transaction:
                    await db.execute_fetchall("BEGIN")
                yield Reader(db)
                # A script commits first, so one trip to the thread ends this view and readies the next.
                # That takes no lock and no snapshot until its first query.
                await db.executescript("BEGIN")
                if pool is self._idle:
                    pool.append(db)
                    db = None
            except Exception as error:
                if isinstance(error, sqlite3.Error) or is_ruin(error):
                    raise Unavailable(f"{type(error).__name__}: {error}", is_ruin(error)) from error
                raise
            finally:
                if db:
                    await db.interrupt()
                    await db.close()

    async def close_readers(self) -> None:
        """Connections that are in use close when their read ends."""
        pool, self._idle = self._idle, []
        while pool:
            await pool.pop().close()

    async def _connect(self) -> aiosqlite.Connection:
        return await aiosqlite.connect(self._reader_uri, uri=True, timeout=self._lock_wait, isolation_level=None)


class DiskCache(Cache):
    """The cache under the data folder. Its worker process starts when there is work for it."""

    def __init__(self, data: Path) -> None:
        self._data = data.resolve()
        self._folder = self._data / "cache"
        self._file = self._folder / "index.sqlite"
        self._uri = self._file.as_uri()
        self._worker: asyncio.subprocess.Process | None = None
        super().__init__(f"{self._uri}?mode=rw", lock_wait=0.1)

    def exists(self) -> bool:
        return os.path.isfile(self._file)

    async def run(self, jobs: list[Job], scrub: bool = False) -> Report:
        """One call at a time. After a cancelled call the worker must be stopped."""
        try:
            worker = self._worker or await self._start_worker()
            assert worker.stdin and worker.stdout
            worker.stdin.write(msgspec.json.encode(Order(jobs, scrub)) + b"\n")
            report = _decode_report(await worker.stdout.readuntil())
        except (OSError, RuntimeError, asyncio.IncompleteReadError, msgspec.DecodeError) as error:
            report = Report(failure=f"the index worker stopped ({type(error).__name__})")
        if report.failure:
            await self.stop_worker()
        return report

    async def stop_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker and worker.stdin:
            worker.stdin.close()
            try:
                await asyncio.wait_for(worker.wait(), 5)
            except TimeoutError:
                worker.kill()
                await worker.wait()

    async def close(self) -> None:
        await self.close_readers()
        await self.stop_worker()

    async def wipe(self) -> None:
        await self.close()
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)
        await self.close_readers()

    async def _start_worker(self) -> asyncio.subprocess.Process:
        with suppress(OSError):
            if self._folder.is_file():
                self._folder.unlink()
            elif self._file.is_dir():
                shutil.rmtree(self._file)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        root = str(Path(__file__).parents[2])
        pipe = asyncio.subprocess.PIPE
        self._worker = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", _WORKER, root, self._uri, str(self._data), stdin=pipe, stdout=pipe, limit=2**31
        )
        return self._worker


class SpareCache(Cache):
    """A cache in memory, for the sessions that are read while the one on disk is locked or out of space."""

    def __init__(self, data: Path) -> None:
        uri = f"file:/{secrets.token_hex(8)}?vfs=memdb"
        self._writer = Writer(uri, Folder(data))
        self._turn = asyncio.Lock()
        super().__init__(uri, lock_wait=5)

    async def run(self, jobs: list[Job]) -> Report:
        return await asyncio.shield(self._run(jobs))

    async def close(self) -> None:
        await self.close_readers()
        async with self._turn:
            self._writer.close()

    async def _run(self, jobs: list[Job]) -> Report:
        async with self._turn:
            return await asyncio.to_thread(self._writer.run, jobs)
