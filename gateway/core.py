"""The gateway without its transports."""

import importlib.util
from typing import Any, Self

from gateway.backends.base import Backend
from gateway.backends.files.backend import FileBackend
from gateway.data_folder import CannotServe
from gateway.fiber import Fiber
from gateway.runners.runner import Runner
from gateway.sessions.commit import TurnPolicy
from gateway.sessions.feeds import Feeds
from gateway.sessions.live import LiveSessions
from gateway.sessions.services import Services
from gateway.settings import Settings
from persistence.files import FileStore
from projections.folds import BUILT_IN
from projections.history import History
from projections.registry import Registry, Unit


class Gateway:
    """Runs from `async with` until its fiber is disposed of."""

    def __init__(self, settings: Settings, store: FileStore | None = None) -> None:
        self.settings = settings
        self.fiber = Fiber("the gateway")
        self.registry = Registry()
        self.services = Services(self.registry, TurnPolicy(round(settings.turn_timeout * 1000)))
        self.backend = _backend(settings, self.services, store)
        self.live = LiveSessions(self.backend, self.services, settings)
        self.history = History(self.backend.index)
        self.feeds = Feeds(self.backend, self.services)
        self.services.listeners.append(self.feeds.committed)
        self.services.watchers += [self.feeds.changed, self.live.close_if_orphaned]
        self.leaving = False  # Set ahead of a stop, so that a proxy sends new clients elsewhere.
        self._runner: Runner | None = None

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
            self.services.watchers.remove(runner.changed)
            await runner.close()
        await self.live.close()

    async def _start(self) -> None:
        for unit in BUILT_IN:
            self.register(unit)
        await self.backend.start(self.fiber)
        self.fiber.effect(self.drain)
        if self.settings.model:
            self._runner = Runner(self.settings.model, self.services, self.live, self.history)
            self.services.watchers.append(self._runner.changed)
        self.fiber.effect(self.fiber.spawn(self.live.sweep()).cancel)


def _backend(settings: Settings, services: Services, store: FileStore | None) -> Backend:
    if settings.database is None:
        return FileBackend(settings, services, store)
    if importlib.util.find_spec("asyncpg") is None:
        raise CannotServe("--database needs the `postgres` extra: install sessiongate[postgres]")
    from gateway.backends.postgres.backend import PostgresBackend

    return PostgresBackend(settings.database, services)
