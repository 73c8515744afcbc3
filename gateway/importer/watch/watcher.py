"""Imports the files in some folders, and then again whenever they change."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import aclosing
from itertools import islice
from pathlib import Path
from typing import Self

from gateway.importer.ledger import Ledger
from gateway.importer.open_calls import LIVE_SECONDS
from gateway.importer.outcome import Outcome
from gateway.importer.process import as_unicode
from gateway.importer.run import Importer
from gateway.importer.sources import Source
from gateway.importer.watch.agenda import Agenda, Job
from gateway.importer.watch.events import FolderEvents
from gateway.importer.watch.files import Files
from gateway.importer.watch.news import News
from gateway.monitoring.watch_status import WatchFailure, WatchStatus

_FIRST_RETRY_SECONDS = 1
_LONGEST_RETRY_SECONDS = 60
_TURN_SECONDS = 0.5
_FAILURES_SHOWN = 20


class Watcher:
    """It notes changes from `async with` on. Its user calls `wait` and `import_changes` in turn.

    Events can be lost, and a network drive has none, so everything is also scanned every `scan_seconds`.
    """

    def __init__(self, find_roots: Callable[[], list[Path]], ledger: Ledger, scan_seconds: float) -> None:
        self._scan_seconds = scan_seconds
        self._woken = asyncio.Event()
        self._events, self._files, self._agenda = FolderEvents(find_roots), Files(ledger), Agenda(self._woken.set)
        self._news = News()
        self._scanned_at: float | None = None
        self._failures: dict[Path, str] = {}
        self._retry_seconds: dict[Path, float] = {}
        self._reminders: dict[Path, asyncio.TimerHandle] = {}

    async def __aenter__(self) -> Self:
        self._following = asyncio.create_task(self._follow())
        self._following.add_done_callback(lambda _: self._woken.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        for reminder in self._reminders.values():
            reminder.cancel()
        self._following.cancel()
        await asyncio.wait([self._following])

    async def wait(self) -> None:
        """Return when there is something to import."""
        while not self._agenda.has_next():
            await self._sleep()

    async def import_changes(self, importer: Importer, report: Callable[[Outcome], None]) -> None:
        """Return when nothing is left. If the gateway cannot be had, this raises, and the files keep their place."""
        tasks: set[asyncio.Task[None]] = set()
        try:
            while True:
                for task in [task for task in tasks if task.done()]:
                    tasks.remove(task)
                    task.result()
                while job := self._agenda.take():
                    tasks.add(self._start(job, importer, report))
                if not tasks:
                    return
                await self._sleep()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def status(self) -> WatchStatus:
        known, waiting = self._files.known, len(self._agenda)
        self._failures = {path: cause for path, cause in self._failures.items() if path in known}
        failed = [path for path in reversed(self._failures) if path not in self._agenda]
        return WatchStatus(
            state="starting" if self._scanned_at is None else "importing" if waiting else "watching",
            found=len(known),
            done=max(0, len(known) - waiting - len(failed)),
            waiting=waiting,
            failed=len(failed),
            failures=[
                WatchFailure(as_unicode(path), as_unicode(self._failures[path]))
                for path in islice(failed, _FAILURES_SHOWN)
            ],
            folders=[as_unicode(root) for root in self._events.roots],
            problem=self._events.problem and as_unicode(self._events.problem),
            restarts=0,
        )

    async def _sleep(self) -> None:
        await self._woken.wait()
        self._woken.clear()
        if self._following.done():
            self._following.result()

    async def _follow(self) -> None:
        async with aclosing(self._events.follow()) as batches:
            async for paths in batches:
                if paths is None or time.monotonic() - (self._scanned_at or 0) >= self._scan_seconds:
                    changes = self._files.scan(self._events.roots)
                    self._scanned_at = time.monotonic()
                else:
                    changes = self._files.check(paths)
                for source, changed_at in changes:
                    self._agenda.add(source, changed_at)

    def _start(self, job: Job, importer: Importer, report: Callable[[Outcome], None]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._import(job.source, importer, report))
        task.add_done_callback(lambda _: self._agenda.finish(job, whole=not (task.cancelled() or task.exception())))
        return task

    async def _import(self, source: Source, importer: Importer, report: Callable[[Outcome], None]) -> None:
        path, deadline = source.path, 0.0
        temporary = running = skipped = False
        if reminder := self._reminders.pop(path, None):
            reminder.cancel()
        self._failures.pop(path, None)
        if not (source.problem or os.path.exists(path)):
            return  # It went while it waited for its turn.
        async with aclosing(importer.run(source)) as outcomes:
            async for outcome in outcomes:
                if news := self._news.in_outcome(outcome):
                    report(news)
                temporary, running = temporary or outcome.temporary, running or outcome.running
                skipped |= outcome.status == "skipped" and outcome.session_id is not None
                if outcome.status == "failed":
                    self._failures[path] = outcome.cause or ""
                # A file of many conversations gives the newest first, so starting again lets a new line overtake them.
                deadline = deadline or time.monotonic() + _TURN_SECONDS
                if outcome.status == "imported" and self._agenda.is_waiting(path) and time.monotonic() > deadline:
                    break
        self._files.follow_side_files(source)
        retry_seconds = self._retry_seconds.pop(path, _FIRST_RETRY_SECONDS)
        if temporary:
            self._retry_seconds[path] = min(2 * retry_seconds, _LONGEST_RETRY_SECONDS)
            self._remind(path, retry_seconds)
        elif skipped:  # Its session may be restored from the trash.
            self._remind(path, _LONGEST_RETRY_SECONDS)
        elif running:  # If the file stays quiet, its tool has died, and the call should not run for ever.
            self._remind(path, LIVE_SECONDS)

    def _remind(self, path: Path, seconds: float) -> None:
        def import_again() -> None:
            del self._reminders[path]
            if source := self._files.known.get(path):
                self._agenda.add(source, source.modified)

        self._reminders[path] = asyncio.get_running_loop().call_later(seconds, import_again)
