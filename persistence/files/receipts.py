"""Import receipts, as empty files in the folder `imported`."""

import re
from collections.abc import Collection

from persistence.files.folder import files_in
from persistence.files.pools import Pools
from persistence.names import SCOPE_PATTERN
from persistence.store import Receipts

_RECEIPT = re.compile(f"({SCOPE_PATTERN})?[0-9a-f]{{32}}")


class FileReceipts(Receipts):
    def __init__(self, pools: Pools) -> None:
        self._pools, self._folder, self._path = pools, pools.folder, pools.folder.data / "imported"

    async def has(self, receipt: str) -> bool:
        return await self._pools.read((self._path / receipt).exists)

    async def add(self, receipts: Collection[str]) -> None:
        await self._pools.upkeep(self._add, receipts)

    async def all(self) -> set[str]:
        return {file.name for file in await self._pools.read(files_in, self._path) if _RECEIPT.fullmatch(file.name)}

    def _add(self, receipts: Collection[str]) -> None:
        disk, syncs = self._folder.disk, self._folder.syncs
        if not self._path.exists():
            self._folder.make_folder(self._path)
        # A migration brings receipts from a database, and one that is not a hash could name any path.
        for path in (self._path / receipt for receipt in receipts if _RECEIPT.fullmatch(receipt)):
            if not path.exists():
                try:
                    disk.close(disk.create(path))
                finally:
                    syncs.mark_pending(self._path)
        syncs.retry(self._folder.data, self._path)
