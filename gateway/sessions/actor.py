"""A session's actor: a mailbox, and a task that hands its requests to the session's writer in order."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import Overloaded, SessionError, StorageError

_GROUP_WRITES = 256

# An operation, such as a fork or a repair, has the session to itself. It runs between groups of writes.
Operation = Callable[[Writer], Awaitable[Any]]
Request = Write | Operation
_Posted = tuple[Request, "asyncio.Future[Any]"]


class Actor:
    """Writes that wait together share one sync. A caller that cancels its future does not cancel its request."""

    def __init__(self, writer: Writer, capacity: int) -> None:
        self.writer = writer
        self.active_at = time.monotonic()
        self._capacity = capacity
        self._mailbox: deque[_Posted] = deque()
        self._full = self._retiring = False
        self._sleep: asyncio.Future[None] | None = None

    @property
    def idle(self) -> bool:
        return self._sleep is not None and not self._mailbox

    def post(self, request: Request) -> asyncio.Future[Any]:
        # Once full, the mailbox stays shut until it is empty, so that no write overtakes one that was refused.
        self._full = len(self._mailbox) >= self._capacity or (self._full and bool(self._mailbox))
        if self._full:
            raise Overloaded(f"session {self.writer.session_id!r} has too many calls waiting; try again shortly")
        reply = asyncio.get_running_loop().create_future()
        self._mailbox.append((request, reply))
        self._wake()
        return reply

    def retire(self) -> None:
        """Stop once the mailbox is empty."""
        self._retiring = True
        self._wake()

    async def run(self) -> None:
        """This returns with no await after finding the mailbox empty, so no request can be left behind in it."""
        taken: list[_Posted] = []
        try:
            while True:
                while self._mailbox:
                    taken = self._take()
                    await self._handle(taken)
                taken = []  # An idle actor must not keep its last request in memory.
                self.active_at = time.monotonic()
                if self._retiring or self.writer.state is None or self.writer.state.log.gone:
                    return
                self._sleep = asyncio.get_running_loop().create_future()
                await self._sleep
        finally:
            for _, reply in (*taken, *self._mailbox):
                _answer(reply, SessionError("the session's actor stopped unexpectedly; try again"))
            self.writer.unload()

    def _wake(self) -> None:
        sleep, self._sleep = self._sleep, None
        if sleep and not sleep.done():
            sleep.set_result(None)

    def _take(self) -> list[_Posted]:
        taken = [self._mailbox.popleft()]
        if isinstance(taken[0][0], Write):
            while self._mailbox and isinstance(self._mailbox[0][0], Write) and len(taken) < _GROUP_WRITES:
                taken.append(self._mailbox.popleft())
        return taken

    async def _handle(self, taken: list[_Posted]) -> None:
        first, writer = taken[0][0], self.writer
        try:
            if isinstance(first, Write):
                outcomes = await writer.commit_group([write for write, _ in taken if isinstance(write, Write)])
                self._mailbox.extendleft(reversed(taken[len(outcomes) :]))
            else:
                await writer.refresh()
                outcomes = [await first(writer)]
        except SessionError as error:
            if isinstance(error, StorageError | Overloaded):
                # What was sent behind a failed write may build on it, so it must not be stored without it.
                taken += self._mailbox
                self._mailbox.clear()
            outcomes = [error] * len(taken)
        for (_, reply), outcome in zip(taken, outcomes, strict=False):
            _answer(reply, outcome)


def _answer(reply: asyncio.Future[Any], outcome: Any) -> None:
    if reply.done():
        return
    if isinstance(outcome, Exception):
        reply.set_exception(outcome)
        reply.exception()  # Otherwise asyncio would log a refusal whose caller has left.
    else:
        reply.set_result(outcome)
