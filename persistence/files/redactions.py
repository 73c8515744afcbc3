"""The marks of redactions that have not finished, as empty files in the folder `redacting`."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from persistence.files.folder import files_in
from persistence.files.pools import Pools
from persistence.files.sharing import when_free
from persistence.store import RedactionMarks

_FOLDER = "redacting"


def marks_in(data: Path) -> set[str]:
    """A name never holds a dot, but `.DS_Store` does."""
    return {file.name for file in files_in(data / _FOLDER) if "." not in file.name}


class FileRedactionMarks(RedactionMarks):
    def __init__(self, pools: Pools) -> None:
        self._pools, self._folder, self._path = pools, pools.folder, pools.folder.data / _FOLDER
        self._names: set[str] = set()  # `gateway.status` asks for these, and must answer even if the disk cannot.
        self._lock = threading.Lock()

    async def add(self, name: str) -> None:
        def add() -> None:
            self._folder.make_folder(self._path)
            if not (self._path / name).exists():
                self._folder.disk.close(self._folder.disk.create(self._path / name))
            self._folder.syncs.sync(self._path)

        await self._change(add)

    async def remove(self, names: Collection[str]) -> None:
        def remove() -> None:
            # An earlier attempt may have replaced a log and then failed to sync, so that a power cut could undo it.
            self._folder.syncs.retry()
            self._folder.retry_discards()
            for name in names:
                when_free(self._folder.disk.remove, self._path / name)
            self._folder.syncs.sync(self._path)

        await self._change(remove)

    async def all(self) -> set[str]:
        return set(self._names)

    def load(self) -> None:
        with suppress(OSError):
            self._names = marks_in(self._folder.data)

    async def _change(self, work: Callable[[], None]) -> None:
        def change() -> None:
            with self._lock:
                try:
                    work()
                finally:
                    self.load()

        await self._pools.upkeep(change)
