"""A cache database as the gateway sees it: jobs go to its writer, and reads to a few connections of their own."""

import asyncio
import logging
import os
import secrets
import shutil
import sqlite3
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import aiosqlite
import msgspec

from persistence.files.folder import Folder
from projections.listing import Listing
from projections.packing import Corrupt
from projections.sqlite.jobs import Job, Outcome, Report
from projections.sqlite.layout import IndexProgress, is_corruption
from projections.sqlite.reader import Reader
from projections.sqlite.writer import CacheWriter

_READERS = 4
_WORKER = "import sys; sys.path.append(sys.argv[1]); from projections.sqlite.worker import main; main(*sys.argv[2:])"

_OLDER_COPY = "an older copy has taken its place"

logger = logging.getLogger(__name__)
_decode_report = msgspec.json.Decoder(Report).decode


class Unavailable(Exception):
    """The cache cannot answer. If it is `corrupt`, it never will."""

    def __init__(self, cause: str, corrupt: bool = False) -> None:
        super().__init__(cause)
        self.corrupt = corrupt


class Cache:
    def __init__(self, reader_uri: str, lock_wait: float) -> None:
        self._connect = partial(aiosqlite.connect, reader_uri, uri=True, timeout=lock_wait, isolation_level=None)
        self._idle: list[aiosqlite.Connection] = []
        self._slots = asyncio.Semaphore(_READERS)
        self._commits = 0  # that its writer has reported. A database that has made fewer is an older copy.

    @asynccontextmanager
    async def read(self, *, check_age: bool = False) -> AsyncIterator[Reader]:
        """A consistent view. Any failure of the database inside the block comes out as Unavailable."""
        commits = self._commits
        async with self._slots:
            pool, db = self._idle, None
            try:
                db = pool.pop() if pool else await self._connect()
                if not db.in_transaction:
                    await db.execute_fetchall("BEGIN")
                reader = Reader(db)
                if check_age and await reader.commits() < commits:
                    # If our own count has fallen meanwhile, a rebuild has already begun.
                    raise Unavailable(_OLDER_COPY, corrupt=commits <= self._commits)
                yield reader
                # A script commits first, so one trip to the thread ends this view and readies the next.
                # That takes no lock and no snapshot until its first query.
                await db.executescript("BEGIN")
                if pool is self._idle:
                    pool.append(db)
                    db = None
            except Exception as error:
                if isinstance(error, sqlite3.Error) or is_corruption(error):
                    cause = str(error) if isinstance(error, Corrupt) else f"{type(error).__name__}: {error}"
                    raise Unavailable(cause, is_corruption(error)) from error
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


class DiskCache(Cache):
    """The cache under the data folder. Its worker process starts when there is work for it."""

    def __init__(self, data: Path) -> None:
        self._data = data.resolve()
        self.folder = self._data / "cache"
        self._file = self.folder / "index.sqlite"
        self._uri = self._file.as_uri()
        self._worker: asyncio.subprocess.Process | None = None
        self._spare: SpareCache | None = None
        self._epoch: str | None = None
        self.failures = 0  # transactions in a row that were rolled back
        self.unswept = False  # Its writer has dropped rows or search entries left to remove.
        self.needs_rebuild = False
        self.on_rebuild_request: Callable[[], None] = lambda: None
        super().__init__(f"{self._uri}?mode=rw", lock_wait=0.1)

    def exists(self) -> bool:
        return os.path.isfile(self._file)

    def check_exists(self) -> None:
        # The worker would go on writing to a deleted file, which no new reader can open.
        if self._epoch and not self.exists():
            self.request_rebuild("it was deleted")

    def note_failure(self, error: Unavailable) -> None:
        if error.corrupt:
            self.request_rebuild(str(error))
        else:
            self.check_exists()

    def request_rebuild(self, cause: str) -> None:
        if not self.needs_rebuild:
            logger.warning("Rebuilding the cache from the logs: %s", cause)
            self.needs_rebuild = True
            self.on_rebuild_request()

    def spare(self) -> "SpareCache":
        """The cache to use while this one is failing. It is freed at the next transaction that succeeds here."""
        self._spare = self._spare or SpareCache(self._data)
        return self._spare

    async def listings(self) -> tuple[dict[str, tuple[IndexProgress, Listing]], list[str]]:
        """What the last gateway left of each session's listing, and the names that have other rows."""
        try:
            async with self.read() as reader:
                self._epoch, self._commits = await reader.epoch(), await reader.commits()
                self.unswept = bool(other_names := await reader.other_names())
                return await reader.listings(), other_names
        except Unavailable as error:
            self.note_failure(error)
            return {}, []

    async def write(self, jobs: list[Job]) -> list[Outcome]:
        """The outcomes of the jobs that were done, which are none if the cache failed or is not the one we knew."""
        report = await self.run(jobs)
        if report.corrupt:
            self.request_rebuild(str(report.failure))
        elif report.failure and not self.failures:
            logger.warning("The cache could not be written, and will be tried again: %s", report.failure)
        self.failures = self.failures + 1 if report.failure else 0
        if report.failure:
            return []
        await self._close_spare()
        if self._epoch and (report.epoch != self._epoch or report.commits <= self._commits):
            self.request_rebuild(_OLDER_COPY if report.epoch == self._epoch else "another has taken its place")
            return []
        self._epoch, self._commits, self.unswept = report.epoch, report.commits, report.unswept
        return report.outcomes

    async def run(self, jobs: list[Job], scrub: bool = False) -> Report:
        """With `scrub`, no trace of dropped rows is left in the files.

        Only one call may run at a time, and after a cancelled call the worker must be stopped.
        """
        try:
            worker = self._worker or await self._start_worker()
            assert worker.stdin and worker.stdout
            worker.stdin.write(msgspec.json.encode((jobs, scrub)) + b"\n")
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
        await self._close_spare()
        await self.close_readers()
        await self.stop_worker()

    async def delete(self) -> None:
        await self.close_readers()
        await self.stop_worker()
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
        await self.close_readers()
        self.needs_rebuild, self.unswept, self._epoch, self._commits = False, False, None, 0

    async def _close_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            await spare.close()

    async def _start_worker(self) -> asyncio.subprocess.Process:
        with suppress(OSError):
            if self.folder.is_file():
                self.folder.unlink()
            elif self._file.is_dir():
                shutil.rmtree(self._file)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        root = str(Path(__file__).parents[2])
        pipe = asyncio.subprocess.PIPE
        self._worker = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", _WORKER, root, self._uri, str(self._data), stdin=pipe, stdout=pipe, limit=2**31
        )
        return self._worker


class SpareCache(Cache):
    """A cache in memory, for the sessions that are read while the one on disk is locked or out of space."""

    def __init__(self, data: Path) -> None:
        uri = f"file:{secrets.token_hex(8)}?mode=memory&cache=shared"
        self._writer = CacheWriter(uri, Folder(data))
        self._lock = asyncio.Lock()
        super().__init__(uri, lock_wait=0)

    @asynccontextmanager
    async def read(self, *, check_age: bool = False) -> AsyncIterator[Reader]:
        # Connections to a database in memory do not wait for each other's locks, so they take turns here.
        async with self._lock, super().read() as reader:
            yield reader

    async def run(self, jobs: list[Job]) -> Report:
        return await asyncio.shield(self._run(jobs))

    async def close(self) -> None:
        await self.close_readers()
        async with self._lock:
            self._writer.close()

    async def _run(self, jobs: list[Job]) -> Report:
        async with self._lock:
            return await asyncio.to_thread(self._writer.run, jobs)
