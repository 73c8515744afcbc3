"""The files in the folder `blobs`, and the order of writes and syncs that keeps them whole. Everything here blocks.

A blob's **key**, which is its owner's scope and then its digest, is the name of its file. Empty files beside it mark
the few blobs that may have no log, so that a sweep need not look at the others.
"""

import re
import threading
import time
from collections.abc import Collection, Container, Iterable
from contextlib import suppress
from pathlib import Path

from persistence.blobs import UPLOAD_SECONDS
from persistence.files.folder import Folder, files_in
from persistence.files.sharing import when_free
from persistence.files.staged import StagedFile
from persistence.names import SCOPE_PATTERN, scope_of_name

UNUSED = ".unused"  # It was uploaded when this mark was made, and no write has named it since.
DOUBTED = ".doubted"  # It is new, or a log that named it was about to go. Only the logs can say if it is needed.

_KEY = re.compile(f"({SCOPE_PATTERN})?[0-9a-f]{{64}}")


def blob_path(data: Path, scope: str, digest: str) -> Path:
    return data / "blobs" / (scope + digest)


class BlobFolder:
    def __init__(self, folder: Folder) -> None:
        self.path = folder.data / "blobs"
        self._folder, self._disk, self._syncs = folder, folder.disk, folder.syncs
        self._is_made = self._is_in_inventory = False
        # Whoever holds a blob's lock sees it either durable or absent, and never about to be removed.
        self._locks = [threading.Lock() for _ in range(64)]

    def size(self, key: str) -> int | None:
        with suppress(FileNotFoundError):
            return self._file(key).stat().st_size
        return None

    def read(self, key: str, start: int, count: int) -> bytes | None:
        with suppress(FileNotFoundError), self._file(key).open("rb") as file:
            file.seek(start)
            return file.read(count)
        return None

    def keys(self, mark: str = "") -> set[str]:
        """Those of all blobs, or those that have this mark."""
        names = (file.name.removesuffix(mark) for file in files_in(self.path) if file.name.endswith(mark))
        return set(filter(_KEY.fullmatch, names))

    def keys_of(self, scope: str, mark: str = "") -> set[str]:
        return {key for key in self.keys(mark) if scope_of_name(key) == scope}

    def usage(self, scope: str) -> tuple[int, int]:
        sizes = [self.size(key) for key in self.keys_of(scope)]
        return len(sizes), sum(filter(None, sizes))

    def take_inventory(self) -> None:
        """The folder is listed once, and only if the operator asks who has what."""
        if not self._is_in_inventory:
            for key in self.keys():
                self._folder.inventory.add_blob(key)
            self._is_in_inventory = True

    def remove_all(self, scope: str) -> None:
        """A blob goes before its marks, as it does in `settle`."""
        assert scope
        for name in sorted(file.name for file in files_in(self.path) if file.name.startswith(scope)):
            with self._lock(key := name.partition(".")[0]):
                self._syncs.mark_pending(self.path)
                when_free(self._disk.remove, self.path / name)
                if name == key:
                    self._folder.inventory.remove_blob(key)
        self._syncs.retry(self.path)

    def begin(self) -> StagedFile:
        if not (self._is_made and self.path.is_dir()):
            self._folder.make_folder(self.path)
            self._is_made = True
        return StagedFile(self._disk, self.path)

    def finish_upload(self, key: str, staged: StagedFile) -> None:
        staged.finish()
        with self._lock(key):
            self._folder.write_file(self._file(key, UNUSED), [])  # This replaces any older mark, and so its time.
            self._publish(key, staged)

    def keep(self, keys: Iterable[str], contents: dict[str, bytes]) -> None:
        """Make sure that these blobs are durable. Those with contents are written, unless they are there already."""
        for key in keys:
            with self._lock(key):
                if key in contents and self.size(key) != len(contents[key]):
                    self._write(key, contents[key])
        if self._syncs.pending:
            self._syncs.retry(self._folder.data, self.path)

    def mark_used(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._lock(key):
                if (mark := self._file(key, UNUSED)).exists():
                    when_free(self._disk.rename, mark, self._file(key, DOUBTED))

    def mark_doubted(self, keys: Collection[str]) -> None:
        for key in keys:
            with suppress(FileExistsError):
                self._disk.close(self._disk.create(self._file(key, DOUBTED)))
        if keys:
            self._syncs.sync(self.path)

    def is_fresh(self, key: str) -> bool:
        """Whether it is an upload that is still waiting to be used."""
        with suppress(FileNotFoundError):
            return time.time() - self._file(key, UNUSED).stat().st_mtime < UPLOAD_SECONDS
        return False

    def settle(self, key: str, undisturbed: Container[str], *, is_named: bool) -> None:
        """Remove a blob's marks, and before them the blob, unless a log names it."""
        with self._lock(key):
            if key not in undisturbed or self.is_fresh(key):
                return
            if not is_named:
                when_free(self._disk.remove, self._file(key))
                self._folder.inventory.remove_blob(key)
                self._syncs.sync(self.path)
            for mark in filter(Path.exists, [self._file(key, UNUSED), self._file(key, DOUBTED)]):
                when_free(self._disk.remove, mark)

    def _write(self, key: str, content: bytes) -> None:
        staged = self.begin()
        try:
            staged.write(content)
            staged.finish()
            self.mark_doubted([key])  # The commit that is to name it may never be made.
            self._publish(key, staged)
        finally:
            staged.discard()

    def _publish(self, key: str, staged: StagedFile) -> None:
        self._folder.inventory.add_blob(key)
        self._folder.rename(staged.path, self._file(key))

    def _file(self, key: str, mark: str = "") -> Path:
        assert _KEY.fullmatch(key)
        return self.path / (key + mark)

    def _lock(self, key: str) -> threading.Lock:
        return self._locks[hash(key) % len(self._locks)]
