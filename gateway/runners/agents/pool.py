"""The agents that are running: one for each session that is using one, or that did so lately."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from gateway.fiber import Fiber
from gateway.runners.agents.conversation import Conversation
from gateway.runners.agents.process import AgentRefusal
from gateway.runners.turn import TurnFailure
from persistence.store import Log


class Pool:
    def __init__(self, most: int, idle_seconds: float) -> None:
        self._most, self._idle_seconds = most, idle_seconds
        self._busy: dict[Log, asyncio.Event] = {}  # The event is set when that agent has stopped working.
        self._idle: dict[Log, tuple[Conversation, asyncio.TimerHandle]] = {}  # the longest idle first
        self._fiber = Fiber("the agents")
        self._closing = False

    @asynccontextmanager
    async def use(
        self, log: Log, is_current: Callable[[Conversation], bool], make: Callable[[], Conversation]
    ) -> AsyncIterator[Conversation]:
        """The session's idle conversation if that is current, or else a new one that has not been started."""
        while log in self._busy:  # A turn that was stopped may still be winding down.
            await self._busy[log].wait()
        if log in self._idle and is_current(self._idle[log][0]):
            conversation = self._take_idle(log)
        else:
            self.end_idle(log)
            self._make_room()
            conversation = make()
        self._busy[log] = asyncio.Event()
        is_sound = False
        try:
            yield conversation
            is_sound = True
        except (asyncio.CancelledError, AgentRefusal):
            is_sound = True
            raise
        finally:
            self._fiber.spawn(self._give_back(log, conversation, is_sound))

    def end_idle(self, log: Log) -> None:
        if log in self._idle:
            self._fiber.spawn(self._take_idle(log).end())

    async def close(self) -> None:
        """The turns must have been cancelled first."""
        self._closing = True
        for log in list(self._idle):
            self.end_idle(log)
        await self._fiber.wait()

    async def _give_back(self, log: Log, conversation: Conversation, is_sound: bool) -> None:
        try:
            if is_sound and await conversation.cancel() and not (self._closing or log.gone):
                timer = asyncio.get_running_loop().call_later(self._idle_seconds, self.end_idle, log)
                self._idle[log] = conversation, timer
            else:
                await conversation.end()
        finally:
            self._busy.pop(log).set()

    def _take_idle(self, log: Log) -> Conversation:
        conversation, timer = self._idle.pop(log)
        timer.cancel()
        return conversation

    def _make_room(self) -> None:
        if len(self._busy) >= self._most:
            raise TurnFailure(f"{self._most} agents are already at work. Try again later, or raise --max-agents.")
        if len(self._busy) + len(self._idle) >= self._most:
            self.end_idle(next(iter(self._idle)))
