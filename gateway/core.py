"""The gateway without its transports: its parts, how they are connected, and the order of starting and stopping."""

from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from gateway.caller import Caller
from gateway.fiber import Fiber
from gateway.monitoring.import_status import LocalTranscripts
from gateway.monitoring.metrics import Metrics
from gateway.monitoring.watch_status import WatchStatus
from gateway.sessions.actors import Actors
from gateway.sessions.budget import Budget
from gateway.sessions.cold_list import ColdList
from gateway.sessions.compact import Compactor
from gateway.sessions.erasure import Erasures
from gateway.sessions.redaction.marks import report_unfinished_redactions
from gateway.sessions.retention import enforce_retention
from gateway.sessions.stale_lists import StaleLists
from gateway.sessions.subscriptions import ListSubscriptions, SessionSubscriptions
from gateway.sessions.turn_policy import TurnPolicy, new_runner_id
from gateway.sessions.unused_attachments import sweep_attachments
from gateway.sessions.waiting_prompts import WaitingPrompts
from gateway.sessions.writer import Writer
from gateway.settings import Settings
from gateway.storage import choose_storage
from persistence.files.store import FileStore
from projections.folds import BUILT_IN
from projections.registry import Registry, Unit

if TYPE_CHECKING:
    from gateway.runners.runner import Runner


class Gateway:
    """Runs from `async with` until its fiber is disposed of."""

    def __init__(self, settings: Settings, store: FileStore | None = None) -> None:
        self.settings, self.fiber = settings, Fiber("the gateway")
        self.registry, self.metrics = Registry(), Metrics()
        self.storage = choose_storage(settings, self.registry, runner_id := new_runner_id(), store)
        self.store, self.index = self.storage.store, self.storage.index
        timeout_ms = round(settings.turn_timeout * 1000)
        self.policy = TurnPolicy(timeout_ms, runner_id, self.storage.has_died, self.storage.workers)
        self.actors = Actors(self._new_writer, self.policy, settings)
        self.budget = Budget(self.storage.folder)
        probe_max_bytes = settings.cold_blank_probe_max_bytes
        self.cold_list = ColdList(self.store, self.index, self.policy, self.metrics, probe_max_bytes)
        self.session_subscriptions = SessionSubscriptions(self.index, self.store.blobs, self.budget)
        self.stale_lists = StaleLists()
        self.list_subscriptions = ListSubscriptions(
            self.index, self.cold_list, self.policy, self.budget.spools, partial(self.stale_lists.mark, "search")
        )
        self.index.watchers.of_trash.append(partial(self.stale_lists.mark, "trash"))
        self.erasures = Erasures(self.store, self.index, self.actors)
        self.waiting_prompts = WaitingPrompts(self.storage.find_waiting, self.index.watchers, self.actors, self.policy)
        self._compactor = Compactor(self.store, self.actors)
        self.index.watchers.of_all += [self.session_subscriptions.on_change, self.actors.on_change]
        self.metrics.live_actors.set_function(lambda: len(self.actors))
        self.metrics.index_lag.set_function(lambda: self.index.pending(None))
        self.metrics.spooled.set_function(self.budget.spools.by_owner.total)
        self.leaving = False  # This is set ahead of a stop, so that a proxy sends new clients elsewhere.
        self.watch_status: WatchStatus | None = None  # `serve --watch` keeps this up to date.
        self.transcripts: LocalTranscripts | None = None  # `serve` provides this.
        self._runner: Runner | None = None

    async def __aenter__(self) -> Self:
        try:
            for unit in BUILT_IN.units().values():
                self.register(unit)
            self.fiber.effect((opened := AsyncExitStack()).aclose)
            await opened.enter_async_context(self.storage.running())
            self.fiber.effect(self.drain)
            if self.settings.model or self.settings.agents:
                self._start_runner()
            for work in self._background_work():
                self.fiber.effect(self.fiber.spawn(work).cancel)
        except BaseException:
            await self.fiber.dispose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.fiber.dispose()

    def register(self, unit: Unit[Any], owner: Fiber | None = None) -> None:
        """Keep a projection for every session, for as long as its owner, by default the gateway, lives."""
        (owner or self.fiber).effect(self.registry.register(unit))

    def transcripts_for(self, caller: Caller) -> LocalTranscripts | None:
        """The transcripts on this machine are its user's private files, so nobody else may even count them."""
        return self.transcripts if caller.is_local else None

    async def drain(self) -> None:
        """End the runner's turns, refuse new writes, and finish those that were accepted."""
        self.waiting_prompts.close()
        await self.erasures.close()
        runner, self._runner = self._runner, None
        if runner:
            self.index.watchers.of_all.remove(runner.on_change)
            await runner.close()
        await self.actors.close()

    def _start_runner(self) -> None:
        from gateway.runners.runner import Runner  # It is slow to import, and a command's own gateway never has one.

        self._runner = Runner(self.settings, self.policy, self.actors, self.index, self.store.blobs)
        self.index.watchers.of_all.append(self._runner.on_change)

    def _background_work(self) -> Iterator[Coroutine[Any, Any, None]]:
        yield self.actors.sweep()
        yield report_unfinished_redactions(self.store)
        if self.settings.upkeep:
            self.index.watchers.of_all.append(self._compactor.on_change)
            yield self._compactor.run()
            yield sweep_attachments(self.store.blobs)
            yield enforce_retention(self.settings, self.store, self.index, self.actors, self.policy)

    def _new_writer(self, session_id: str, name: str) -> Writer:
        on_commit = self.session_subscriptions.on_commit
        return Writer(session_id, name, self.store, self.index, self.registry, self.policy, on_commit, self.metrics)
