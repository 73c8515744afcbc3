"""The sessions that have an actor: starting, evicting and stopping them."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.backends.base import Backend
from gateway.sessions.actor import Actor, Task, Write
from gateway.sessions.services import Services
from gateway.settings import Settings
from persistence.errors import Conflict, NotFound, Overloaded
from persistence.names import name_of, scope_in
from projections.catalog import Entry

_SWEEP_SECONDS = 0.25


class LiveSessions:
    def __init__(self, backend: Backend, services: Services, settings: Settings) -> None:
        self._backend, self._services, self._settings = backend, services, settings
        self._actors: dict[str, Actor] = {}
        self._running: dict[Actor, asyncio.Task[None]] = {}
        self._closed = False

    def __len__(self) -> int:
        return len(self._actors)

    def count(self, scope: str) -> int:
        return sum(scope_in(name) == scope for name in self._actors)

    async def entry(self, session_id: str, scope: str = "") -> Entry:
        entry = await self._backend.find(name_of(session_id, scope))
        if entry is None or _is_alias(session_id, entry):
            raise NotFound(f"no session {session_id!r}")
        return entry

    def post(self, session_id: str, letter: Write | Task, scope: str = "") -> asyncio.Future[Any]:
        """Queue a letter now, so that letters take effect in the order of these calls."""
        if session_id.startswith("~"):
            letter = partial(_unless_alias, session_id, letter)
        return self.post_to(name_of(session_id, scope), session_id, letter)

    def post_to(self, name: str, session_id: str, letter: Write | Task) -> asyncio.Future[Any]:
        if self._closed:
            raise Overloaded("the gateway is shutting down")
        actor = self._actors.get(name)
        if actor is None:
            actor = Actor(session_id, name, self._backend, self._services, self._settings.mailbox_size)
            self._actors[name], self._running[actor] = actor, actor.fiber.spawn(self._run(actor))
        return actor.post(letter)

    def close_if_orphaned(self, entry: Entry) -> None:
        """A turn that a dead gateway was running need not wait until its session is used."""
        turn = entry.listing.activity
        if turn and not (entry.live or entry.gone) and self._services.policy.is_orphaned(turn.runner):
            self._close_turn(entry.name, entry.listing.id)

    async def sweep(self) -> None:
        """Close turns that have timed out and evict idle actors, for as long as the gateway runs."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            now = self._services.clock()
            resting = []
            for actor in [actor for actor in self._actors.values() if actor.idle]:
                # A turn in a log that cannot be written to can never be closed, and must not keep its actor.
                turn = actor.entry.listing.activity if actor.entry and not actor.entry.listing.fault else None
                if turn and self._services.policy.is_over(turn.at, turn.timeout_ms, turn.runner, now):
                    self._close_turn(actor.name, actor.session_id)
                else:
                    resting.append((turn is not None, actor.active_at, actor))
            excess = len(self._actors) - self._settings.max_live
            if excess > 0:
                resting.sort(key=lambda rest: rest[:2])
            long_ago = time.monotonic() - self._settings.idle_seconds
            for rank, (in_turn, active_at, actor) in enumerate(resting):
                if rank < excess or (active_at < long_ago and not in_turn):
                    actor.retire()

    async def close(self) -> None:
        """Refuse new letters and finish those already taken."""
        self._closed = True
        for actor in self._actors.values():
            actor.retire()
        if self._running:
            await asyncio.wait(self._running.values())

    def _close_turn(self, name: str, session_id: str) -> None:
        # Any write first closes a turn that is over. If it fails, the next sweep tries again.
        with suppress(Overloaded):
            self.post_to(name, session_id, Write(lambda commit: None))

    async def _run(self, actor: Actor) -> None:
        try:
            await actor.run()
        finally:
            del self._actors[actor.name]
            await actor.fiber.dispose()
            del self._running[actor]


async def _unless_alias(session_id: str, letter: Write | Task, actor: Actor) -> Any:
    if actor.entry and _is_alias(session_id, actor.entry):
        raise Conflict(f"the id {session_id!r} is the file name of another session")
    return await (actor.commit(letter) if isinstance(letter, Write) else letter(actor))


def _is_alias(session_id: str, entry: Entry) -> bool:
    """A hashed name may stand for its session's id only when the header that holds the id is lost."""
    return entry.listing.id != session_id and bool(entry.listing.identity)
