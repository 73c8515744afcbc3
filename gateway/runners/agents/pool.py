"""The agents that are running: one for each session that is using one, or that did so lately."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from gateway.fiber import Fiber
from gateway.runners.agents.client import AgentClient
from gateway.runners.agents.process import AgentError
from gateway.runners.turn import TurnFailure
from persistence.store import Log


class Pool:
    def __init__(self, most: int, idle_seconds: float) -> None:
        self._most, self._idle_seconds = most, idle_seconds
        self._busy: dict[Log, asyncio.Event] = {}  # The event is set when that agent has stopped working.
        self._idle: dict[Log, tuple[AgentClient, asyncio.TimerHandle]] = {}  # the longest idle first
        self._fiber = Fiber("the agents")
        self._closing = False

    @asynccontextmanager
    async def use(
        self, log: Log, is_current: Callable[[AgentClient], bool], make: Callable[[], AgentClient]
    ) -> AsyncIterator[AgentClient]:
        """The session's idle client if that is current, or else a new one that has not been started."""
        while log in self._busy:  # A turn that was stopped may still be winding down.
            await self._busy[log].wait()
        if log in self._idle and is_current(self._idle[log][0]):
            client = self._take_idle(log)
        else:
            self.end_idle(log)
            self._make_room()
            client = make()
        self._busy[log] = asyncio.Event()
        may_reuse = False
        try:
            yield client
            may_reuse = True
        except (asyncio.CancelledError, AgentError):  # Neither Stop nor a refusal means that the process is broken.
            may_reuse = True
            raise
        finally:
            self._fiber.spawn(self._give_back(log, client, may_reuse))

    def end_idle(self, log: Log) -> None:
        if log in self._idle:
            self._fiber.spawn(self._take_idle(log).end())

    async def close(self) -> None:
        """The turns must have been cancelled first."""
        self._closing = True
        for log in list(self._idle):
            self.end_idle(log)
        await self._fiber.wait()

    async def _give_back(self, log: Log, client: AgentClient, may_reuse: bool) -> None:
        try:
            if may_reuse and await client.settle() and not (self._closing or log.gone):
                timer = asyncio.get_running_loop().call_later(self._idle_seconds, self.end_idle, log)
                self._idle[log] = client, timer
            else:
                await client.end()
        finally:
            self._busy.pop(log).set()

    def _take_idle(self, log: Log) -> AgentClient:
        client, timer = self._idle.pop(log)
        timer.cancel()
        return client

    def _make_room(self) -> None:
        if len(self._busy) >= self._most:
            raise TurnFailure(f"No more agents may run at once (--max-agents is {self._most}). Try again later.")
        if len(self._busy) + len(self._idle) >= self._most:
            self.end_idle(next(iter(self._idle)))
