"""Replicas as real processes, and what the database server spends on them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.databases import query, scratch_database
from benchmarks.servers import PROGRAM, TOKEN, Gateway, Server, environment
from persistence.postgres.database import Database
from projections.postgres.search.indexer import Indexer


class Replica(Gateway):
    def __init__(self, url: str, program: Path = PROGRAM) -> None:
        self.url = url
        flags = ["--database", url, "--port", "0", "--token", TOKEN, "--json", "--exit-with-stdin"]
        Server.__init__(self, [program, "serve", *flags], env=environment(program=program))


@contextmanager
def on_a_new_database(server: str, program: Path = PROGRAM) -> Iterator[Replica]:
    with scratch_database(server) as (_, url), Replica(url, program) as replica:
        yield replica


def wait_for_search_index(url: str) -> None:
    """A replica would index the last entries in half a minute, and this does it now. An earlier release has none."""

    async def catch_up() -> None:
        async with (db := Database(url, "benchmark")).opened(upgrade=False):
            while await db.value("SELECT EXISTS (SELECT FROM search_queue)"):
                await Indexer(db).catch_up(0)
                await asyncio.sleep(0.1)

    if query(url, "SELECT to_regclass('sessiongate.search_queue')"):
        asyncio.run(catch_up())


class Spent(NamedTuple):
    """By the whole server, since it started."""

    wal_bytes: int
    cpu_seconds: float | None  # None unless its processes are on this machine, and in sight

    @classmethod
    def by(cls, url: str) -> "Spent":
        return cls(int(query(url, "SELECT pg_current_wal_insert_lsn() - '0/0'")), _cpu_seconds(url))


def _cpu_seconds(url: str) -> float | None:
    checkpointer = "SELECT (pid, pg_postmaster_start_time()) FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
    if not (found := query(url, checkpointer)):
        return None
    pid, started = found
    with suppress(psutil.Error):
        server = psutil.Process(pid).parent()
        if server and "postgres" in server.name() and abs(server.create_time() - started.timestamp()) < 60:
            total = float(sum(server.cpu_times()[:4]))  # This includes the processes that have ended.
            for child in server.children():
                with suppress(psutil.NoSuchProcess):
                    total += sum(child.cpu_times()[:2])
            return total
    return None
