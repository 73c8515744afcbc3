"""The gateway without its transports."""

import asyncio
from contextlib import ExitStack, suppress
from typing import Any, Self

from gateway import data_folder
from gateway.fiber import Fiber
from gateway.model.runner import Runner
from gateway.sessions.cold_list import ColdList
from gateway.sessions.commit import TurnPolicy
from gateway.sessions.feeds import Feeds
from gateway.sessions.live import LiveSessions
from gateway.sessions.services import Services
from gateway.settings import Settings
from persistence.files import FileStore
from persistence.folder import Folder
from persistence.receipts import Receipts
from persistence.trash import Trash
from projections.catalog import Catalog
from projections.history import History
from projections.indexer import Indexer
from projections.registry import Registry, Unit
from projections.search import Search
from projections.units import BUILT_IN

# Whatever is not indexed by then is indexed after the next start.
_CHECKPOINT_SECONDS = 5


class Gateway:
    """Owns a data folder from `async with` until its fiber is disposed of."""

    def __init__(self, settings: Settings, store: FileStore | None = None) -> None:
        self.settings = settings
        self.fiber = Fiber("the gateway")
        self.store = store or FileStore(Folder(settings.data))
        self.trash = Trash(self.store.folder)
        self.receipts = Receipts(self.store.folder)
        self.registry = Registry()
        self.catalog = Catalog()
        self.indexer = Indexer(settings.data, self.store, self.catalog, catch_up=settings.catch_up)
        policy = TurnPolicy(round(settings.turn_timeout * 1000))
        self.services = Services(self.store, self.catalog, self.indexer, self.registry, policy)
        self.live = LiveSessions(self.services, settings)
        self.sessions = ColdList(self.services, settings.cold_blank_probe_max_bytes)
        self.history = History(self.indexer)
        self.search = Search(self.indexer, self.catalog)
        self.feeds = Feeds(self.services, self.sessions)
        self.services.listeners.append(self.feeds.committed)
        self.catalog.watchers += [self.feeds.changed, self.live.close_if_orphaned]
        self._runner: Runner | None = None
        self.indexer.extra_states = self.live.extra_states

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self.fiber.dispose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.fiber.dispose()

    def register(self, unit: Unit[Any], owner: Fiber | None = None) -> None:
        """Keep a projection for every session, for as long as its owner, by default the gateway, lives."""
        (owner or self.fiber).effect(self.registry.register(unit))

    async def drain(self) -> None:
        """End the model's turns, refuse new writes, and finish those that were accepted."""
        runner, self._runner = self._runner, None
        if runner:
            self.services.listeners.remove(runner.committed)
            await runner.close()
        await self.live.close()

    async def _start(self) -> None:
        held = ExitStack()
        self.fiber.effect(held.close)
        held.callback(self.store.close)
        held.enter_context(data_folder.own(self.settings.data))
        for unit in BUILT_IN:
            self.register(unit)
        self.fiber.effect(self.indexer.close)
        await self.store.call(self.trash.sweep)
        await self.indexer.load()
        indexing = self.fiber.spawn(self.indexer.run())

        async def checkpoint() -> None:
            self.indexer.finish()
            with suppress(TimeoutError):
                await asyncio.wait_for(indexing, _CHECKPOINT_SECONDS)

        self.fiber.effect(checkpoint)
        self.fiber.effect(self.drain)
        for entry in self.catalog:
            self.live.close_if_orphaned(entry)
        if self.settings.model:
            self._runner = Runner(self.settings.model, self.services, self.live, self.history)
            self.services.listeners.append(self._runner.committed)
            self.catalog.watchers.append(self._runner.changed)
        self.fiber.effect(self.fiber.spawn(self.live.sweep()).cancel)
