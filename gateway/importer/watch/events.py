"""Hears of changes in folders, which may themselves come and go."""

import asyncio
import logging
import os
import stat
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from pathlib import Path

from watchfiles import Change, awatch

from persistence.names import Loggable

_STEP_MS = 100
_TICK_MS = 300
_LOOK_SECONDS = 0.5
_POLL_SECONDS = 1
_MOST_POLLS = 60
_RENEW_SECONDS = 60

logger = logging.getLogger(__name__)


class FolderEvents:
    """`find_roots` is asked again and again, so that a new folder is found without watching all of its parent."""

    def __init__(self, find_roots: Callable[[], list[Path]]) -> None:
        self.roots: list[Path] = []
        self.problem: str | None = None  # Why there are no events at present.
        self._find_roots = find_roots
        self._looked_at = 0.0
        self._logged: set[str] = set()

    async def follow(self) -> AsyncGenerator[set[Path] | None, None]:
        """At least once a second, yields the paths that have changed, or None if any might have."""
        polls = 1
        while True:
            try:
                async with aclosing(self._follow_these(self._look())) as changes:
                    async for paths in changes:
                        self.problem = None
                        yield paths
                polls = 1
            except (OSError, RuntimeError, UnicodeError) as error:
                if not isinstance(error, FileNotFoundError):  # That only means that a folder has just gone.
                    self._complain(error)
                for _ in range(polls):
                    self._look()
                    yield None
                    await asyncio.sleep(_POLL_SECONDS)
                polls = min(2 * polls, _MOST_POLLS)

    async def _follow_these(self, folders: dict[Path, int]) -> AsyncGenerator[set[Path] | None, None]:
        """Ends when watching has to start again."""
        # macOS reports a path with its links resolved, whichever way it was given.
        roots = {Path(os.path.realpath(folder)): folder for folder in folders}
        started, has_grown, renew_at = False, False, time.monotonic() + _RENEW_SECONDS
        async with aclosing(_events_in(list(roots))) as batches:
            async for batch in batches:
                # The first batch shows that watching has begun. A scan before that would leave a gap.
                yield _as_found(batch, roots) if started else None
                started = True
                # A folder that is deleted and made again can have the same inode, but has lost its watch.
                deleted = {Path(path) for change, path in batch if change == Change.deleted}
                if not deleted.isdisjoint(roots) or self._roots_have_changed(folders):
                    return
                # No error tells that a new subfolder could not be watched. Starting again would give one.
                has_grown = has_grown or any(change == Change.added and os.path.isdir(path) for change, path in batch)
                if has_grown and time.monotonic() > renew_at:
                    return

    def _roots_have_changed(self, folders: dict[Path, int]) -> bool:
        if time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return False
        before = self.roots
        return self._look() != folders or self.roots != before

    def _look(self) -> dict[Path, int]:
        """The inode of each root that is a folder."""
        self.roots, self._looked_at, folders = self._find_roots(), time.monotonic(), {}
        for root in self.roots:
            with suppress(OSError):
                if stat.S_ISDIR((status := root.stat()).st_mode):
                    folders[root] = status.st_ino
        return folders

    def _complain(self, error: Exception) -> None:
        self.problem = f"the folders cannot be watched, so they are scanned every second instead: {error}"
        if "limit" in str(error) or "Too many open files" in str(error):
            self.problem += ". On Linux, raise fs.inotify.max_user_watches and max_user_instances with sysctl"
        if self.problem not in self._logged:
            self._logged.add(self.problem)
            logger.warning("Watching: %r", Loggable(self.problem))


async def _events_in(folders: list[Path]) -> AsyncGenerator[set[tuple[Change, str]], None]:
    """A batch at each tick, even if it is empty."""
    if not folders:
        while True:
            yield set()
            await asyncio.sleep(_TICK_MS / 1000)
    batches = awatch(
        *folders,
        watch_filter=None,  # The default would leave out a project that is called node_modules, for one.
        step=_STEP_MS,
        debounce=_STEP_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        force_polling=False,  # Under WSL, the default is to scan everything three times a second.
        ignore_permission_denied=False,  # True would hide every other error too.
    )
    try:
        async with aclosing(batches):
            async for batch in batches:
                yield batch
    except ExceptionGroup as errors:  # An error that comes after the start is wrapped in one.
        raise errors.exceptions[0] from None


def _as_found(batch: set[tuple[Change, str]], roots: dict[Path, Path]) -> set[Path]:
    """The paths, spelt as a scan of the roots would spell them."""
    paths = set()
    for change, name in batch:
        path = Path(name)
        if change == Change.modified and os.path.isdir(path):
            continue  # Windows says this of a folder whenever a file in it changes.
        if real := next((folder for folder in (path, *path.parents) if folder in roots), None):
            paths.add(roots[real] / path.relative_to(real))
    return paths
