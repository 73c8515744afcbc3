"""The prompts that wait for a worker, in every owner's sessions, and giving each of them to one worker.

Nothing is queued for a worker. The logs say which prompts are waiting, so a slow worker costs no memory, and a restart
loses none.
"""

import asyncio
from contextlib import suppress

from gateway.sessions.actors import Actors
from gateway.sessions.commit import Commit
from gateway.sessions.turn_policy import TurnPolicy
from gateway.sessions.writer import Writer
from gateway.sessions.writes import CLAIM_PREFIX, Op, Write, Written
from persistence.errors import Conflict, NotFound, SessionError, Unreadable
from persistence.schema.events import TurnHeartbeat
from persistence.schema.shapes import Shape
from projections.waiting import FindWaiting
from projections.watchers import Watchers

_LOOK_SECONDS = 1  # This is the longest that a lost notification from another replica delays a prompt.


class WaitingPrompt(Shape):
    owner: str | None
    session_id: str
    log_id: str
    turn: int
    prompted_at: int


class Claimed(Shape):
    claimed: bool


class WaitingPrompts:
    def __init__(self, find: FindWaiting, watchers: Watchers, actors: Actors, policy: TurnPolicy) -> None:
        self._find, self._actors, self._policy = find, actors, policy
        self._news: asyncio.Event | None = None  # Only someone who waits makes one.
        self._closed = False
        watchers.of_prompts.append(self._wake)

    async def wait_for_some(self, count: int, seconds: float) -> list[WaitingPrompt]:
        """The oldest prompts. If there are none, this waits so long for one."""
        self._policy.workers.seen_here()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while True:
            news = self._news = self._news or asyncio.Event()
            if (prompts := await self._oldest(count)) or self._closed or loop.time() >= deadline:
                return prompts
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(deadline, loop.time() + _LOOK_SECONDS)):
                    await news.wait()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def _wake(self) -> None:
        if self._news:
            self._news.set()
            self._news = None

    async def _oldest(self, count: int) -> list[WaitingPrompt]:
        prompts: list[WaitingPrompt] = []
        passed_over: set[str] = set()  # the names of those that have waited too long
        while len(prompts) < count:
            prompts, known = [], len(passed_over)
            for log, listing in await self._find(count + known):
                assert listing.open_turn
                if not self._policy.is_over(listing.open_turn):
                    with suppress(NotFound, Unreadable):
                        owner, turn = (await log.header()).owner, listing.open_turn
                        prompts.append(WaitingPrompt(owner, listing.id, listing.identity, turn.number, turn.active_at))
                elif log.name not in passed_over:
                    passed_over.add(log.name)
                    with suppress(SessionError):  # Every write begins by closing such a turn.
                        await self._actors.post_by_name(log.name, listing.id, Write(lambda commit: None))
            if len(passed_over) == known:
                break
        return prompts[:count]


async def claim(log_id: str, turn: int, claim_id: str, writer: Writer) -> Claimed:
    def take(commit: Commit) -> Written:
        if not (commit.turn.is_waiting and (writer.readable().header.identity, commit.turn.number) == (log_id, turn)):
            raise Conflict("the prompt is no longer waiting")
        commit.add(TurnHeartbeat(), turn)
        return {"seq": commit.seq}

    try:
        await writer.commit(Write(take, op=Op(f"{CLAIM_PREFIX}{turn}", claim_id)))
    except (Conflict, NotFound):
        return Claimed(False)
    return Claimed(True)
