"""Runs the turns that were started for this gateway: has each one answered, stores the answer, and ends the turn."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from msgspec import UNSET

from gateway.fiber import Fiber
from gateway.runners.choice import choose_agent
from gateway.runners.model.answerer import ModelAnswerer
from gateway.runners.turn import REFUSED, RunningTurn, TurnFailure
from gateway.runners.well_formed import well_formed
from gateway.sessions.actors import Actors
from gateway.sessions.outages import through_outages
from gateway.sessions.turn_policy import TurnPolicy
from gateway.settings import Settings
from persistence.blobs import BlobStore
from persistence.errors import SessionError
from persistence.schema.events import TurnEnd
from persistence.store import Log
from projections.folds.agent import AGENT
from projections.index import SessionIndex
from projections.listing import Listing

_GATHER_SECONDS = 0.04
_HEARTBEATS_A_TIMEOUT = 3
_REASON_LENGTH = 2000

logger = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, settings: Settings, policy: TurnPolicy, actors: Actors, index: SessionIndex, blobs: BlobStore
    ) -> None:
        self._settings, self._policy, self._actors = settings, policy, actors
        self._model = settings.model and ModelAnswerer(settings.model, settings.turn_timeout, index, blobs)
        self._agents = None
        if settings.agents:
            from gateway.runners.agents.answerer import AgentAnswerer  # It needs an extra.

            self._agents = AgentAnswerer(settings, index, blobs)
        self._fiber = Fiber("the runner")
        self._turns: dict[Log, tuple[RunningTurn, asyncio.Task[None]]] = {}

    def on_change(self, log: Log, listing: Listing) -> None:
        """Start answering a turn that names this gateway as its runner, and stop when anyone closes that turn."""
        open_turn = None if log.gone else listing.open_turn
        number = open_turn.number if open_turn and open_turn.runner == self._policy.runner_id else None
        if log in self._turns and self._turns[log][0].number != number:
            self._turns.pop(log)[1].cancel()
        if log in self._turns:
            self._turns[log][0].note_change()
        elif number:
            turn = RunningTurn(log, listing, number, self._actors)
            self._turns[log] = turn, self._fiber.spawn(self._run(turn))
        if log.gone and self._agents:
            self._agents.pool.end_idle(log)

    async def close(self) -> None:
        """End each running turn as interrupted, with what has arrived of its answer."""
        turns = [turn for turn, _ in self._turns.values()]
        await self._fiber.dispose()
        for turn in turns:
            turn.end(TurnEnd("interrupted", "The gateway was shut down"))
        await asyncio.gather(*(turn.store() for turn in turns), return_exceptions=True)
        if self._agents:
            await self._agents.pool.close()
        if self._model:
            await self._model.close()

    async def _answer(self, turn: RunningTurn) -> None:
        state = AGENT.of(await turn.states())
        # Anyone can start a turn that names this runner, so whether its owner may use the agent is checked again here.
        agent = choose_agent(self._settings, turn.log.scope, state.chosen)
        if agent and self._agents:
            await self._agents.answer(agent, state, turn)
        elif self._model:
            await self._model.answer(turn)
        else:
            raise TurnFailure("This gateway has no model or agent for you")

    async def _run(self, turn: RunningTurn) -> None:
        answering = asyncio.ensure_future(self._answer(turn))
        answering.add_done_callback(lambda _: turn.has_output.set())
        try:
            await self._relay(turn, answering.done)
            answering.result()
            end = TurnEnd("completed", usage=turn.usage or UNSET)
        except Exception as error:
            if not isinstance(error, TurnFailure | SessionError):
                logger.exception("The runner failed")
            end = _failed(error, turn)
        finally:
            answering.cancel()
            await asyncio.wait([answering])
        with suppress(SessionError):  # Someone else closed the turn first.
            try:
                turn.end(end)
                await through_outages(turn.store)
            except REFUSED as error:  # The end was dropped with the event before it.
                turn.end(_failed(error, turn))
                await through_outages(turn.store)

    async def _relay(self, turn: RunningTurn, done: Callable[[], bool]) -> None:
        """Store what arrives, and show that the turn is alive while nothing does."""
        while not done():
            try:
                await asyncio.wait_for(turn.has_output.wait(), self._policy.timeout_ms / 1000 / _HEARTBEATS_A_TIMEOUT)
            except TimeoutError:
                await through_outages(turn.heartbeat)
                continue
            if not done():
                # An answer cannot be asked for again, so on a full disk it waits for room, or until it is stopped.
                await through_outages(turn.store)
                await asyncio.sleep(_GATHER_SECONDS)


def _failed(error: Exception, turn: RunningTurn) -> TurnEnd:
    return TurnEnd("failed", well_formed(str(error))[:_REASON_LENGTH], turn.usage or UNSET)
