"""The course of a run: load on the earlier release, the upgrade, the failover, and the last check."""

import asyncio
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks.cluster import Cluster
from benchmarks.corpus import WrongAnswer
from benchmarks.servers import PROGRAM
from benchmarks.soak.checks import Checker
from benchmarks.soak.ledger import Session
from benchmarks.soak.proxy import Proxy
from benchmarks.soak.replica import Replica
from benchmarks.soak.waits import FAILOVER, UPGRADE, WRITE
from benchmarks.soak.wire import Address
from benchmarks.soak.writer import Load, Writer

# These are shares of the run's length.
_UPGRADE_AT, _FAILOVER_AT = 0.1, 0.6
_SIDE_BY_SIDE = 0.05  # One old and one new replica both get calls for this long.
_AFTERMATH = 0.02  # A write that begins this soon after a disturbance still counts towards it.
_LONGEST_STEP_SECONDS = 60  # of the upgrade. A subscriber on an old replica may hear nothing until that stops.
_MEMORY_SAMPLES = 300
_CHECKS_AT_ONCE = 8
_STARTS = 10


@dataclass(frozen=True)
class Plan:
    earlier: Path
    seconds: float
    rate: float
    writers: int
    owners: int
    logs: Path


@dataclass
class Outcome:
    load: Load
    seconds: float = 0
    sessions: list[Session] = field(default_factory=list)
    failed_starts: int = 0
    memory: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # seconds and megabytes, by replica


class Soak:
    def __init__(self, plan: Plan, primary: Cluster, standby: Cluster) -> None:
        self._plan, self._primary, self._standby = plan, primary, standby
        url = primary.new_database()
        both = url.replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")
        self._old = [Replica(f"old replica {n}", plan.earlier, url, plan.logs, own_code=False) for n in (1, 2)]
        self._new = [Replica(f"new replica {n}", PROGRAM, both, plan.logs, own_code=True) for n in (1, 2)]
        self._load = Load(Proxy([]), plan.writers / plan.rate)
        self._outcome = Outcome(self._load)
        self._began = time.monotonic()

    async def run(self) -> Outcome:
        plan, load, outcome = self._plan, self._load, self._outcome
        async with AsyncExitStack() as stack:
            http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
            for replica in self._old + self._new:
                stack.push_async_callback(replica.stop)
            load.proxy.addresses += [await replica.start(http) for replica in self._old]
            self._began = time.monotonic()
            # No owner's name begins with another's, because a session's id shows by its start whose it is.
            writers = [Writer(load, f"o{number % plan.owners}x", number) for number in range(plan.writers)]
            async with asyncio.TaskGroup() as tasks:
                watch = tasks.create_task(self._watch())
                writing = [tasks.create_task(writer.run()) for writer in writers]
                await self._until(_UPGRADE_AT)
                await self._upgrade(http)
                sampling = tasks.create_task(self._sample_memory())
                await self._until(_FAILOVER_AT)
                await self._fail_over()
                await self._until(1)
                load.ending = True
                sampling.cancel()
                await asyncio.wait(writing)
                outcome.seconds = self._elapsed()
                outcome.sessions = [session for writer in writers for session in writer.sessions]
                self._say(f"Checking {len(outcome.sessions):,} sessions")
                await check_all(load.proxy, outcome.sessions)
                watch.cancel()
        return outcome

    async def _upgrade(self, http: aiohttp.ClientSession) -> None:
        with self._load.waits.disturbance(UPGRADE):
            for side, share in enumerate([_SIDE_BY_SIDE, _AFTERMATH]):
                self._say(f"Upgrading replica {side + 1}")
                await self._old[side].stop()
                self._load.proxy.addresses[side] = await self._start(self._new[side], http)
                self._say(f"New replica {side + 1} is ready")
                await asyncio.sleep(min(share * self._plan.seconds, _LONGEST_STEP_SECONDS))
        self._load.uploading = True  # The earlier release may have no attachments.

    async def _start(self, replica: Replica, http: aiohttp.ClientSession) -> Address:
        """As a supervisor would. A migration can lose a deadlock to an old replica, which changes nothing."""
        for _ in range(_STARTS - 1):
            try:
                return await replica.start(http)
            except WrongAnswer as error:
                self._outcome.failed_starts += 1
                self._say(str(error))
        return await replica.start(http)

    async def _fail_over(self) -> None:
        with self._load.waits.disturbance(FAILOVER):
            self._say("Killing the primary")
            await asyncio.to_thread(self._primary.stop)
            await asyncio.to_thread(self._standby.promote)
            self._say("The standby is promoted")
            await asyncio.sleep(_AFTERMATH * self._plan.seconds)

    async def _watch(self) -> None:
        while True:
            for replica in self._old + self._new:
                replica.check_alive()
            await asyncio.sleep(0.2)

    async def _sample_memory(self) -> None:
        while True:
            for replica in self._new:
                megabytes = await asyncio.to_thread(replica.megabytes)
                self._outcome.memory.setdefault(replica.name, []).append((self._elapsed(), megabytes))
            await asyncio.sleep(self._plan.seconds / _MEMORY_SAMPLES)

    async def _until(self, share: float) -> None:
        while (left := share * self._plan.seconds - self._elapsed()) > 60:
            await asyncio.sleep(60)
            self._say(f"{self._load.waits.counts[WRITE]:,} writes")
        await asyncio.sleep(left)

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _say(self, news: str) -> None:
        print(f"{self._elapsed():6.0f} s  {news}", file=sys.stderr)


async def check_all(proxy: Proxy, sessions: list[Session]) -> None:
    async def check_share(number: int) -> None:
        for session in sessions[number::_CHECKS_AT_ONCE]:
            await Checker(proxy, number, final=True).everything(session)

    async with asyncio.TaskGroup() as tasks:
        for number in range(_CHECKS_AT_ONCE):
            tasks.create_task(check_share(number))
    for side, owner in enumerate({session.owner for session in sessions}):
        await Checker(proxy, side, final=True).listed([session for session in sessions if session.owner == owner])
