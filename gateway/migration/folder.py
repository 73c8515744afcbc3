"""A data folder as one end of a migration. Only `put` and `add_receipts` write to it."""

import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.data_folder import CannotServe, own
from gateway.migration.logs import Place, header_of, verify
from persistence.errors import Conflict, Damaged
from persistence.folder import SUFFIX, UNPUBLISHED, Folder
from persistence.names import id_of
from persistence.reader import LogReader
from persistence.trash import Trash, Trashed

_DIGEST = re.compile(r"[0-9a-f]{32}")

logger = logging.getLogger(__name__)


class FolderStore:
    def __init__(self, data: Path) -> None:
        self._folder = Folder(data)
        self._trash, self._receipts = Trash(self._folder), data / "imported"
        self._paths: dict[Place, Path] = {}

    async def places(self) -> list[Place]:
        # Not Folder.scan, which renames and removes files.
        named = [(path, name) for path in _entries(self._folder.sessions) if (name := _session_in(path))]
        self._paths = {}
        for path, name in sorted(named, key=lambda pair: pair[0] != self._folder.path(pair[1])):
            if self._paths.setdefault(Place(name), path) != path:
                logger.warning("Passing over %r: it is a second copy of %r", path.name, self._paths[Place(name)].name)
        self._paths |= {Place(item.name, item.deleted_at): self._trash.log(item) for item in self._trash.items()}
        return list(self._paths)

    async def fetch(self, place: Place, path: Path) -> bytes:
        shutil.copyfile(self._paths[place], path)
        return b""

    async def put(self, place: Place, path: Path, label: bytes) -> None:
        item = None if place.deleted_at is None else Trashed(place.deleted_at, place.name)
        target = self._paths.get(place) or (self._trash.log(item) if item else self._folder.path(place.name))
        if place in self._paths:
            self._keep_torn_tail(place.name, target)
        elif os.path.lexists(target):
            raise Conflict(f"the file {target.name} is in the way")
        if item:
            self._folder.make_folder(self._trash.path)
            self._folder.publish(self._trash.path / f"{item.stem}.json", [label])
        with LogReader(path) as log:
            self._folder.publish(target, log.frames.raw(0, log.stamp.size))
        verify(path, target)

    async def receipts(self) -> set[str]:
        return {path.name for path in _entries(self._receipts) if _DIGEST.fullmatch(path.name)}

    async def add_receipts(self, digests: set[str]) -> None:
        self._folder.make_folder(self._receipts)
        for digest in filter(_DIGEST.fullmatch, digests):
            self._folder.publish(self._receipts / digest, [])

    async def check(self) -> None:
        self._folder.sessions.stat()

    def _keep_torn_tail(self, name: str, path: Path) -> None:
        with LogReader(path) as log:
            end = max(batch.end.offset for batch in log.batches() if batch.end)
            if end < log.stamp.size:
                self._folder.make_folder(self._folder.aside)
                copy = self._folder.aside / f"{name}.{secrets.token_hex(4)}.torn"
                self._folder.publish(copy, log.frames.raw(end, log.stamp.size))


def source_folder(data: Path) -> FolderStore:
    if not Folder(data).sessions.is_dir():
        raise CannotServe(f"{data} is not a data folder: it has no sessions folder")
    return FolderStore(data)


@contextmanager
def target_folder(data: Path) -> Iterator[FolderStore]:
    with own(data):
        folder = Folder(data)
        folder.make_folder(folder.sessions)
        # An interrupted run may have left drafts, or a name that it had not yet synced.
        for part in filter(Path.is_dir, (folder.sessions, Trash(folder).path, data / "imported")):
            for draft in part.glob(f"*{UNPUBLISHED}"):
                folder.disk.remove(draft)
            folder.syncs.folder(part)
        yield FolderStore(data)


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.exists() else []


def _session_in(path: Path) -> str | None:
    """The name of the session that a gateway would find in this file."""
    stem = path.name.removesuffix(SUFFIX)
    if stem == path.name or not path.is_file():
        return None
    try:
        return header_of(path).name
    except (Damaged, OSError) as error:
        if id_of(stem) is None:
            logger.warning("Passing over %r in the sessions folder: %s", path.name, error)
            return None
        return stem
