"""Two replica processes under load, while one is killed or frozen, or PostgreSQL crashes."""

import asyncio
import json
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import count, product

import aiohttp
import asyncpg
import psutil
import pytest

from tests.postgres.cluster import running_cluster
from tests.runners.stand_in import StandIn, delta
from tests.support import TOKEN, message, request, serving, until

SESSIONS = ["a", "b"]
BOTH = (0, 1)


class Load:
    """On each replica and each session: two writers that retry on the other replica, and a subscriber that resumes."""

    def __init__(self, http, start):
        self._http, self._start = http, start
        self.replicas = [start() for _ in BOTH]
        self.acknowledged = {session: {} for session in SESSIONS}
        self.seen = {key: [] for key in product(BOTH, SESSIONS)}
        self.answers, self.retries = Counter(), 0
        self._writing = True
        self._attempts = {}

    async def replace(self, at):
        self.replicas[at] = await asyncio.to_thread(self._start)

    def give_up_on(self, replica):
        """Time out the writes that are waiting for it."""
        for patience, at in self._attempts.items():
            if at == replica:
                patience.reschedule(0)

    async def send(self, at, method, **params):
        async with self._http.post(self._url(at), json=request(method, 1, **params)) as response:
            return await response.json()

    async def call(self, at, method, **params):
        reply = await self.send(at, method, **params)
        assert "result" in reply, reply
        return reply["result"]

    async def events(self, at, session):
        events, more = [], True
        while more:
            page = await self.call(at, "session.events", sessionId=session, afterSeq=len(events) - 1)
            events, more = events + page["events"], page["hasMore"]
        return events

    async def progress(self, *replicas):
        """Wait until these replicas take writes to every session, and deliver them."""
        keys, before = list(product(replicas, SESSIONS)), self.answers.copy()
        with suppress(TimeoutError):
            await until(lambda: all(self.answers[key] >= before[key] + 3 for key in keys))
        assert all(self.answers[key] >= before[key] + 3 for key in keys), f"blocked: {self.answers - before}"
        heads = {session: max(seqs.values()) for session, seqs in self.acknowledged.items()}
        await until(lambda: all(len(self.seen[at, session]) > heads[session] for at, session in keys))

    @asynccontextmanager
    async def running(self):
        for session in SESSIONS:
            await self.call(0, "session.create", sessionId=session)
        async with asyncio.TaskGroup() as tasks:
            subscribers = [tasks.create_task(self._follow(*key)) for key in self.seen]
            writers = [tasks.create_task(self._write(*key, name)) for key in self.seen for name in "xy"]
            await self.progress(*BOTH)
            yield
            await self.progress(*BOTH)
            self._writing = False
            await asyncio.wait_for(asyncio.gather(*writers), 30)
            for session in SESSIONS:
                await self._check(session)
            for subscriber in subscribers:
                subscriber.cancel()

    async def _check(self, session):
        log, acknowledged = await self.events(0, session), self.acknowledged[session]
        assert [event["seq"] for event in log] == list(range(len(log)))
        # An answer's seq is that of the turn's end, which follows the message.
        stored = [(one["data"]["message"]["id"], one["seq"] + 1) for one in log if one["type"] == "user/message"]
        assert sorted(stored) == sorted(acknowledged.items())
        await until(lambda: all(len(self.seen[at, session]) >= len(log) for at in BOTH))
        assert self.seen[0, session] == self.seen[1, session] == await self.events(1, session) == log
        page = await self.call(1, "history.page", sessionId=session, limit=1000)
        assert [item["message"]["id"] for item in page["items"]] == [id for id, _ in stored[-1000:]]

    async def _write(self, home, session, name):
        ids = (f"{home}{name}{n}" for n in count())
        while self._writing:
            id, at = next(ids), home
            while not (result := await self._attempt(at, session, id)):
                at, self.retries = 1 - at, self.retries + 1
                await asyncio.sleep(0.05)
            self.acknowledged[session][id] = result["seq"]
            self.answers[at, session] += 1
            await asyncio.sleep(0.02)

    async def _attempt(self, at, session, id):
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(None) as patience:
                self._attempts[patience] = at
                try:
                    reply = await self.send(at, "history.append", sessionId=session, messages=[message(id)], opId=id)
                finally:
                    del self._attempts[patience]
            assert "result" in reply or reply["error"]["data"]["kind"] == "storage", reply
            return reply.get("result")

    async def _follow(self, at, session):
        seen = self.seen[at, session]
        while True:
            with suppress(aiohttp.ClientError, ConnectionError):
                async with self._http.ws_connect(self._url(at)) as link:
                    await link.send_json(request("session.subscribe", 1, sessionId=session, afterSeq=len(seen) - 1))
                    async for frame in link:
                        if frame.type is not aiohttp.WSMsgType.TEXT:
                            break
                        body = json.loads(frame.data)
                        if body.get("method") == "session.committed":
                            seen += body["params"]["events"]
                        elif "result" not in body:
                            assert body.get("error", {}).get("data", {}).get("kind") == "storage", body
                            break
            await asyncio.sleep(0.05)

    def _url(self, at):
        return self.replicas[at].ready["url"] + "/rpc"


@pytest.fixture
def cluster():
    """Not the one that other tests share, since it is crashed."""
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
async def model():
    async with StandIn() as model:
        yield model


@pytest.fixture
async def load(tmp_path, database, model):
    flags = ["--database", database, "--token", TOKEN, "--model-url", model.url, "--model", "tiny"]
    with ExitStack() as stack:

        def start():
            process = stack.enter_context(serving(tmp_path / "unused", *flags))
            stack.callback(process.kill)  # It may be frozen.
            return process

        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http:
            yield Load(http, start)


@asynccontextmanager
async def connected(database):
    db = await asyncpg.connect(database, server_settings={"search_path": "sessiongate"})
    try:
        yield db
    finally:
        await db.close()


async def eventually(check):
    async with asyncio.timeout(30):
        while not await check():
            await asyncio.sleep(0.02)


async def wait_for_backend(database, replica, condition):
    """Wait until PostgreSQL itself says this of one of the replica's connections."""
    query = f"SELECT count(*) FROM pg_stat_activity WHERE client_port = ANY ($1) AND {condition}"
    process = psutil.Process(replica.pid)
    async with connected(database) as db:
        await eventually(lambda: db.fetchval(query, [link.laddr.port for link in process.net_connections("tcp")]))


@asynccontextmanager
async def writes_held(database, replica):
    """Holds the sessions' row locks, with one of the replica's writes begun and waiting for them."""
    async with connected(database) as db, db.transaction():
        await db.execute("SELECT FROM sessions FOR UPDATE")
        await wait_for_backend(database, replica, "wait_event_type = 'Lock' AND xact_start IS NOT NULL")
        yield


async def freeze(replica):
    process = psutil.Process(replica.pid)
    process.suspend()
    await until(lambda: process.status() == psutil.STATUS_STOPPED)
    return process


async def test_a_killed_replica_loses_nothing_and_its_model_turn_is_closed(load, database, model, tally):
    model.scripts.append([delta(content="Half"), "hang"])

    async def last_is(type):
        return (await load.events(1, "asked"))[-1]["type"] == type

    async with load.running():
        await load.call(0, "session.create", sessionId="asked")
        await load.call(0, "session.prompt", sessionId="asked", content="go")
        await eventually(lambda: last_is("assistant/chunk"))
        async with writes_held(database, load.replicas[0]):
            load.replicas[0].kill()
        await load.progress(1)
        await load.replace(0)
    assert load.retries
    await eventually(lambda: last_is("turn/end"))
    *_, reply, end = await load.events(1, "asked")
    assert end["data"]["status"] == "interrupted"
    assert reply["data"]["message"]["content"] == [{"type": "text", "text": "Half"}]
    await load.call(1, "history.append", sessionId="asked", messages=[message("next")])
    tally("writes checked across replica failures", sum(load.answers.values()))


async def test_a_frozen_replica_blocks_no_session(load, database, tally):
    async with load.running():
        for at, in_a_write in product(BOTH, [True, False, True, False]):
            if in_a_write:
                async with writes_held(database, load.replicas[at]):
                    frozen = await freeze(load.replicas[at])
            else:
                frozen = await freeze(load.replicas[at])
            await load.progress(1 - at)
            frozen.resume()
            await load.progress(at)

        # A read is the only transaction that spans round trips.
        async with connected(database) as db, db.transaction():
            await db.execute("LOCK TABLE search_queue")
            reading = asyncio.create_task(load.call(0, "session.search", query="0x0"))
            waits_to_read = "pid IN (SELECT pid FROM pg_locks WHERE mode = 'AccessShareLock' AND NOT granted)"
            await wait_for_backend(database, load.replicas[0], waits_to_read)
            frozen = await freeze(load.replicas[0])
        await wait_for_backend(database, load.replicas[0], "xact_start IS NOT NULL AND wait_event = 'ClientRead'")
        await load.progress(1)
        load.give_up_on(0)  # So it wakes to requests that the other has since stored.
        await load.progress(1)
        assert load.retries
        frozen.resume()
        assert (await reading)["items"]
    tally("writes checked across replica failures", sum(load.answers.values()))


async def test_replicas_carry_on_after_postgresql_crashes(load, cluster, tally):
    async with load.running():
        for _ in range(2):
            await asyncio.to_thread(cluster.stop)
            for at in BOTH:
                refused = await load.send(at, "session.create", sessionId="while-down")
                assert refused["error"]["data"]["kind"] == "storage"
            await asyncio.to_thread(cluster.start)
            await load.progress(*BOTH)
    tally("writes checked across database crashes", sum(load.answers.values()))
