"""SIGKILL of the gateway, and of each of its workers alone."""

import asyncio
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import aiohttp
import psutil
import pytest

from gateway.remote import Remote, Unreachable
from gateway.rendering.renderer import RENDERER
from tests.support import TOKEN, message, request, turn, until
from tests.torture.invariants import check_against_rebuild
from tests.torture.scale import sized

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")

SESSIONS = ("a", "b", "c")
# Importing is most of a start, so it is done once. Each line of stdin then forks a real `sessiongate serve`.
PARENT = """
import os, sys, uvloop, gateway.cli.serve
from gateway.cli.main import main
while sys.stdin.readline():
    if not (pid := os.fork()):
        os.setsid()
        main(sys.argv[1:])
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


class Clients:
    """Writers and subscribers that carry on from one gateway to the next, and remember all that they were told."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.acknowledged = {(session, writer): [] for session in SESSIONS for writer in "xy"}
        self.heard = {session: [] for session in SESSIONS}
        self.answers = 0

    async def write(self, remote, session, writer):
        done = self.acknowledged[session, writer]
        await remote.call("session.create", sessionId=session)
        if done:  # As if its answer had been lost.
            assert await append(remote, session, writer, len(done) - 1) == done[-1]
        while True:  # The first of these repeats the call that the last kill cut off.
            done.append(await append(remote, session, writer, len(done)))
            self.answers += 1

    async def listen(self, remote, session):
        heard = self.heard[session]
        await remote.call("session.create", sessionId=session)
        async with remote.http.ws_connect(f"{remote.url}/rpc", max_msg_size=0) as link:
            await link.send_json(request("session.subscribe", 1, sessionId=session, afterSeq=len(heard) - 1))
            async for note in link:
                if note.type is aiohttp.WSMsgType.TEXT:
                    body = note.json()
                    assert "error" not in body
                    heard += body["params"]["events"] if "params" in body else []

    async def work_until_killed(self, url, pid, *, alone, reading):
        """Returns the gateway's workers."""
        async with Remote(url, TOKEN) as remote:
            work = [self.write(remote, *key) for key in self.acknowledged]
            tasks = list(map(asyncio.create_task, work + [self.listen(remote, session) for session in SESSIONS]))
            try:
                goal = self.answers + self.random.randrange(1 if reading else 0, 12)
                await until(lambda: self.answers >= goal or any(task.done() for task in tasks))
                if reading:  # This puts the index worker to work.
                    session, writer = max(self.acknowledged, key=lambda key: len(self.acknowledged[key]))
                    seq = self.acknowledged[session, writer][-1]["seq"]
                    page = await remote.call("history.page", sessionId=session, limit=1)
                    assert page["status"] == "preparing" or (page["status"] == "ready" and page["seq"] >= seq)
                    tasks.append(asyncio.create_task(keep_reading(remote, session)))
                await asyncio.sleep(self.random.random() * 0.02)  # Chooses the moment of the kill.
                assert not [task.result() for task in tasks if task.done()]
                workers = psutil.Process(pid).children()
            finally:
                (os.kill if alone else os.killpg)(pid, signal.SIGKILL)
                ends = await asyncio.gather(*tasks, return_exceptions=True)
        for end in ends:
            if end and not isinstance(end, Unreachable | aiohttp.ClientError | ConnectionError):
                raise end
        return workers


async def append(remote, session, writer, number):
    op = f"{writer}{number}"
    text = "word " + random.Random(op).randbytes(9000 if number % 50 == 7 else 10).hex()
    messages = [message(f"{op}-ask", text), message(f"{op}-answer", op, "assistant")]
    return await remote.call("history.append", sessionId=session, messages=messages, opId=op)


async def keep_reading(remote, session):
    while True:
        await remote.call("history.page", sessionId=session, limit=1)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("seed", range(sized(1, 10)))
async def test_a_killed_gateway_loses_and_repeats_nothing(cold, tally, seed):
    clients, workers, kills = Clients(seed), [], sized(12, 100)
    serve = ["serve", "--data", str(cold.data), "--port", "0", "--json", "--token", TOKEN]
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", PARENT, *serve], stdin=pipe, stdout=pipe, text=True) as parent:
        for kill in range(kills):
            print(file=parent.stdin, flush=True)
            ready = json.loads(parent.stdout.readline())
            workers += await clients.work_until_killed(
                ready["url"], ready["pid"], alone=kill % 2 == 1, reading=kill % 5 == 1
            )
            assert int(parent.stdout.readline()) == -signal.SIGKILL
    await until(lambda: all(map(has_ended, workers)))

    host = await cold.start()
    for (session, writer), done in clients.acknowledged.items():
        done.append(await append(host.remote, session, writer, len(done)))
    assert (await host.rows(hideBlank=True)).keys() == set(SESSIONS)
    for session, heard in clients.heard.items():
        events = await host.events(session)
        assert heard and heard == events[: len(heard)]
        answers = sorted((a for w in "xy" for a in clients.acknowledged[session, w]), key=lambda a: a["seq"])
        assert await host.ids(session) == [id for answer in answers for id in answer["messageIds"]]
        assert [answer["seq"] for answer in answers] == list(range(3, len(events), 4))  # Each commit is one turn.
    await check_against_rebuild(host, ["word", "x1", "y2"])
    tally("SIGKILLs of the gateway", kills)
    tally("writes acknowledged between SIGKILLs", clients.answers)


def is_being_written(database):
    with closing(sqlite3.connect(database, timeout=0, isolation_level=None)) as db:
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


async def test_an_index_worker_killed_in_a_transaction_costs_only_time(host, tally):
    index, kills = host.gateway.index, sized(2, 15)
    await host.new("s", message("first"))
    for kill in range(kills):
        await host.call("history.upsert", sessionId="s", message=message("first", f"edit {kill}"))
        await host.settle()
        worker = index.cache._worker
        many = [message(f"m{kill}-{n}", f"round{kill} n{n}", "assistant") for n in range(2000)]
        await host.call("session.append", sessionId="s", events=turn(kill + 2, *many))
        await until(lambda: is_being_written(host.data / "cache" / "index.sqlite"))
        worker.kill()
        assert (await host.page("s", limit=1))["items"][0]["message"] == many[-1]
    assert len(await host.search("n7", limit=1000)) == kills
    await check_against_rebuild(host, ["n7", "edit"])
    tally("SIGKILLs of the index worker", kills)


@pytest.mark.parametrize("busy", [False, True])
async def test_a_killed_markdown_worker_is_replaced(host, tally, busy):
    fine, slow = "<p><em>a</em></p>\n", "![" * 240_000
    assert await host.call("markdown.render", texts=["*a*", "*a*".ljust(20_000)]) == {"html": [fine, fine]}
    worker = psutil.Process((RENDERER.slow if busy else RENDERER.quick)._process.pid)
    if busy:
        idle = worker.cpu_times().user
        call = asyncio.create_task(host.call("markdown.render", texts=[slow, "*a*"]))
        await until(lambda: worker.cpu_times().user > idle + 0.03)
    worker.kill()
    if busy:
        assert await call == {"html": [f'<pre class="plain">{slow}</pre>\n', fine]}
    await until(lambda: has_ended(worker))
    assert await host.call("markdown.render", texts=["*a*", "*a*".ljust(20_000)]) == {"html": [fine, fine]}
    tally("SIGKILLs of the Markdown worker", 1)
