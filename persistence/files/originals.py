"""The files beside a session's logs that may hold its text: damaged originals, torn tails and second copies."""

from collections.abc import AsyncGenerator, Generator
from pathlib import Path

from persistence.files.log import FileLog
from persistence.files.pools import Pools
from persistence.files.reader import LogReader
from persistence.files.sharing import when_free
from persistence.store import Original, Stamp
from persistence.threads import iterate_in_thread


class FileOriginal(Original):
    def __init__(self, pools: Pools, name: str, path: Path) -> None:
        self.log, self.where = FileLog(pools, name, Stamp(0), path), f"{path.parent.name}/{path.name}"
        self._pools, self._path = pools, path

    def raw(self) -> AsyncGenerator[bytes, None]:
        def read() -> Generator[bytes, None, None]:
            with LogReader(self._path) as reader:
                yield from reader.frames.raw(0, reader.stamp.size)

        return iterate_in_thread(read(), len, self._pools.read)

    async def remove(self) -> None:
        def remove() -> None:
            when_free(self._pools.folder.disk.remove, self._path)
            self._pools.folder.syncs.sync(self._path.parent)

        await self._pools.upkeep(remove)
