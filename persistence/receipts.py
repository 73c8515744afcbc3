"""A mark for each import that was made, so that a session which was then deleted is not imported again."""

import hashlib
from pathlib import Path

from persistence.folder import Folder


def digest_of(name: str, key: str) -> str:
    return hashlib.sha256(f"{name}.{key}".encode()).hexdigest()[:32]


class Receipts:
    """Empty files, named by a hash: they outlast a purge, so they must hold nothing of the session. Blocks."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def has(self, name: str, key: str) -> bool:
        return self._path(name, key).exists()

    def add(self, name: str, key: str) -> None:
        path, disk = self._path(name, key), self._folder.disk
        if not path.parent.exists():
            self._folder.make_folder(path.parent)
        if not path.exists():
            try:
                disk.close(disk.create(path))
            finally:
                self._folder.syncs.owe(path.parent)
        self._folder.syncs.pay(path.parent.parent, path.parent)

    def _path(self, name: str, key: str) -> Path:
        return self._folder.sessions.with_name("imported") / digest_of(name, key)
