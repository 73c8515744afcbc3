"""The room that a short message takes in the database."""

import asyncio
from pathlib import Path

import aiohttp

from benchmarks import corpus
from benchmarks.corpus import Shape, check
from benchmarks.databases import query
from benchmarks.pages import messages_of
from benchmarks.postgres.server import Replica, on_a_new_database, wait_for_search_index
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import PROGRAM
from benchmarks.sockets import Socket, run_loop

_WRITERS = 8
_SIZE = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = 'sessiongate'"


async def _write(replica: Replica, shape: Shape) -> None:
    async def write() -> None:
        for number in numbers:
            session, cwd = corpus.session_id(number), corpus.header(number)["cwd"]
            await socket.call("session.create", sessionId=session, cwd=cwd, title=corpus.title(number))
            for turn in corpus.turns(number, shape.messages):
                await socket.call("history.append", sessionId=session, messages=turn)

    numbers = iter(range(shape.sessions))
    async with aiohttp.ClientSession() as http:
        socket = await Socket.open(http, replica)
        await asyncio.gather(*(write() for _ in range(_WRITERS)))


def _bytes_for_a_message(server: str, program: Path, shape: Shape) -> tuple[float, float]:
    """With the free space that the tables keep for later writes, and without."""
    with on_a_new_database(server, program) as replica:
        run_loop(_write(replica, shape))
        page = replica.call("history.page", sessionId=corpus.session_id(0))
        check("history", messages_of(page), corpus.transcript(0, shape.messages))
        wait_for_search_index(replica.url)
        query(replica.url, "TRUNCATE sessiongate.changes")  # A replica deletes these rows after ten minutes.
        sizes = []
        for vacuum in "VACUUM", "VACUUM FULL":
            query(replica.url, vacuum)
            sizes.append(float(query(replica.url, _SIZE)) / (shape.sessions * shape.messages))
    return sizes[0], sizes[1]


def space(run: Run) -> None:
    for shape in (run.many(20_000, 2), run.many(2000, 20)) if run.database else ():
        assert run.database
        ours = _bytes_for_a_message(run.database, PROGRAM, shape)
        theirs = _bytes_for_a_message(run.database, run.earlier, shape) if run.earlier else (None, None)
        works = f"Disk for a message, in sessions of {shape.messages}", "The same, after `VACUUM FULL`"
        for work, size, other in zip(works, ours, theirs, strict=True):
            run.add(Row(work, size, "bytes", "earlier", other, within=0.5))
