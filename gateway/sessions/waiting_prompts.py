"""The prompts that wait for a worker, in every owner's sessions, and giving each of them to one worker.

Nothing is queued for a worker. The logs say which prompts are waiting, so a slow worker costs no memory, and a restart
loses none.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic

from gateway.sessions.actors import Actors
from gateway.sessions.commit import Commit
from gateway.sessions.turn_policy import TurnPolicy
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from persistence.errors import NotFound, SessionError, Unreadable
from persistence.schema.events import TurnHeartbeat
from persistence.schema.shapes import Shape, now_ms
from projections.listing import WAITING, TurnActivity
from projections.waiting import FindWaiting
from projections.watchers import Watchers

_LOOK_SECONDS = 1  # This is the longest that a lost notification from another replica delays a prompt.
_PATIENCE_SECONDS = 3600


class WaitingPrompt(Shape):
    owner: str | None
    session_id: str
    log_id: str
    turn: int
    prompted_at: int


class Claimed(Shape):
    claimed: bool


class PolicyWithWorkers(TurnPolicy):
    """Where there are workers, a prompt that nobody has taken is in their queue, and has not been abandoned."""

    def __init__(self, timeout_ms: int, runner_id: str, has_died: Callable[[str], bool], watchers: Watchers) -> None:
        super().__init__(timeout_ms, runner_id, has_died)
        self._watchers = watchers

    def is_over(self, turn: TurnActivity) -> bool:
        if turn.runner == WAITING and turn.timeout_ms is None:
            waited, since_worker = (now_ms() - turn.active_at) / 1000, monotonic() - self._watchers.worker_seen_at
            if max(waited, since_worker) < _PATIENCE_SECONDS:
                return False
        return super().is_over(turn)


class WaitingPrompts:
    def __init__(self, find: FindWaiting, watchers: Watchers, actors: Actors, policy: TurnPolicy) -> None:
        self._find, self._actors, self._policy, self._watchers = find, actors, policy, watchers
        self._news = asyncio.Event()
        self._closed = False
        watchers.of_prompts.append(self._wake)

    async def wait_for_some(self, count: int, seconds: float) -> list[WaitingPrompt]:
        """The oldest prompts. If there are none, this waits so long for one."""
        self._watchers.notify_worker()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while True:
            news = self._news
            if (prompts := await self._oldest(count)) or self._closed or loop.time() >= deadline:
                return prompts
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(deadline, loop.time() + _LOOK_SECONDS)):
                    await news.wait()

    def close(self) -> None:
        self._closed = True
        self._wake()

    def _wake(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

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
    op_id = f"claim-turn-{turn}"
    if writer.state and await writer.commit(Write(partial(_take, writer, log_id, turn, op_id, claim_id))):
        return Claimed(True)
    if not writer.state or writer.state.header.identity != log_id:
        return Claimed(False)
    await writer.state.look_up((), ops=True)
    if is_retry := writer.state.ops.get(op_id, {}).get("digest") == claim_id:
        await writer.state.log.sync()
    return Claimed(is_retry)


def _take(writer: Writer, log_id: str, turn: int, op_id: str, claim_id: str, commit: Commit) -> bool:
    open_turn = commit.turn.open
    if not (
        open_turn and open_turn.waiting and (writer.readable().header.identity, commit.turn.number) == (log_id, turn)
    ):
        return False
    commit.add(TurnHeartbeat(), turn)
    # Other answerers claim a turn by appending with this opId, and now get a conflict. It is recorded here and not by
    # the Write, or a user who had sent the same opId with the prompt could keep every worker from taking it.
    commit.events[-1].op = {"id": op_id, "digest": claim_id, "result": {"seq": commit.seq}}
    return True
