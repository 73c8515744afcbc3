"""All of a gateway's actors: starting one when its session is used, and stopping it when it is idle."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.fiber import Fiber
from gateway.sessions.actor import Actor, Request
from gateway.sessions.turn_policy import TurnPolicy
from gateway.sessions.writer import Writer
from gateway.sessions.writes import Write
from gateway.settings import Settings
from persistence.errors import Conflict, Overloaded
from persistence.names import is_hashed, name_of, scope_of_name
from persistence.store import Log
from projections.listing import Listing, turn_activity

_SWEEP_SECONDS = 0.25


class Actors:
    def __init__(self, new_writer: Callable[[str, str], Writer], policy: TurnPolicy, settings: Settings) -> None:
        """`new_writer` is given a session's id and name."""
        self._new_writer, self._policy, self._settings = new_writer, policy, settings
        self._actors: dict[str, Actor] = {}
        self._fiber = Fiber("the sessions' actors")
        self._closed = False

    def __len__(self) -> int:
        return len(self._actors)

    def count(self, scope: str) -> int:
        return sum(scope_of_name(name) == scope for name in self._actors)

    def post(self, session_id: str, request: Request, scope: str = "") -> asyncio.Future[Any]:
        """This queues the request before it returns, so requests take effect in the order of these calls."""
        if is_hashed(session_id):
            request = partial(_unless_alias, session_id, request)
        return self.post_by_name(name_of(session_id, scope), session_id, request)

    def post_by_name(self, name: str, session_id: str, request: Request) -> asyncio.Future[Any]:
        if self._closed:
            raise Overloaded("the gateway is shutting down")
        if name not in self._actors:
            self._actors[name] = Actor(self._new_writer(session_id, name), self._settings.mailbox_size)
            self._fiber.spawn(self._run(name))
        return self._actors[name].post(request)

    def on_change(self, log: Log, listing: Listing) -> None:
        if listing.fault and log.name in self._actors:  # Indexing can find damage that the writer has never read.
            self._actors[log.name].writer.note_fault(log, listing.fault)
        elif listing.open_turn and not log.gone and self._policy.is_orphaned(listing.open_turn):
            self._close_turn(log.name, listing.id)

    async def sweep(self) -> None:
        """Close turns that have timed out and stop idle actors, for as long as the gateway runs."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            resting = []
            for actor in [actor for actor in self._actors.values() if actor.idle]:
                # A turn in a log that cannot be written to can never be closed, and must not keep its actor.
                state = actor.writer.state
                turn = turn_activity(state.states) if state and not state.fault else None
                if turn and self._policy.is_over(turn):
                    self._close_turn(actor.writer.name, actor.writer.session_id)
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
        """Refuse new requests, and finish those that were accepted."""
        self._closed = True
        for actor in self._actors.values():
            actor.retire()
        await self._fiber.wait()

    def _close_turn(self, name: str, session_id: str) -> None:
        # Every write begins by closing a turn that is over, so an empty one is enough. A failure is retried later.
        with suppress(Overloaded):
            self.post_by_name(name, session_id, Write(lambda commit: None))

    async def _run(self, name: str) -> None:
        try:
            await self._actors[name].run()
        finally:
            del self._actors[name]


async def _unless_alias(session_id: str, request: Request, writer: Writer) -> Any:
    if writer.state and writer.state.listing.is_alias(session_id):
        raise Conflict(f"the id {session_id!r} is the file name of another session")
    return await (writer.commit(request) if isinstance(request, Write) else request(writer))
