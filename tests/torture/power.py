"""A disk that records what is done to it, and the states in which a power cut could leave that disk."""

import tempfile
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

from persistence.errors import Damaged
from persistence.files.disk import Disk
from persistence.files.reader import LogReader
from persistence.files.staged import UNPUBLISHED
from persistence.layout import SUFFIX
from persistence.schema.events import encode

FOLDER = "folder"


class RecordingDisk(Disk):
    """Each record is a method of Platter and its arguments. Paths are relative to the data folder."""

    def __init__(self, data):
        self.data, self.records = data, []

    def _record(self, what, *args):
        self.records.append((what, *(arg.relative_to(self.data) if isinstance(arg, Path) else arg for arg in args)))

    def create(self, path):
        self._record("create", path, fd := super().create(path))
        return fd

    def open(self, path):
        self._record("open", path, fd := super().open(path))
        return fd

    def write(self, fd, data):
        self._record("write", fd, bytes(data[: (done := super().write(fd, data))]))
        return done

    def sync(self, fd):
        self._record("sync", fd)

    def truncate(self, fd, size):
        super().truncate(fd, size)
        self._record("truncate", fd, size)

    def rename(self, old, new):
        super().rename(old, new)
        self._record("rename", old, new)

    def remove(self, path):
        super().remove(path)
        self._record("remove", path)

    def make_folder(self, path):
        super().make_folder(path)
        self._record("make_folder", path)

    def sync_folder(self, path):
        self._record("sync_folder", path)


@dataclass(eq=False)
class File:
    synced: bytes = b""
    written: bytes = b""

    def remains(self, stride):
        yield self.written
        if self.written.startswith(self.synced):
            for cut in range(len(self.synced), len(self.written), stride):
                yield self.written[:cut]
                yield self.written[:cut].ljust(len(self.written), b"\0")


class Platter:
    """Replays records. A change of names is atomic, and may be lost until each folder that it touches is synced."""

    def __init__(self, without=None):
        self._without = without  # the kind of sync that does nothing
        self._names, self._handles, self._changes = {}, {}, []

    def play(self, what, *args):
        getattr(self, what)(*args)

    def create(self, path, fd):
        self._change({path: File()})
        self.open(path, fd)

    def open(self, path, fd):
        # A reader's open can be recorded after another thread's rename of the file.
        self._handles[fd] = self._names.get(path) or File(), "draft" if path.suffix == UNPUBLISHED else "log"

    def write(self, fd, data):
        self._handles[fd][0].written += data

    def truncate(self, fd, size):
        file = self._handles[fd][0]
        file.written = file.written[:size]

    def sync(self, fd):
        file, kind = self._handles[fd]
        if kind != self._without:
            file.synced = file.written

    def rename(self, old, new):
        self._change({old: None, new: self._names[old]})

    def remove(self, path):
        self._change({path: None})

    def make_folder(self, path):
        if path not in self._names:
            self._change({path: FOLDER})

    def sync_folder(self, path):
        if str(path) != self._without:
            for _, waiting in self._changes:
                waiting.discard(path)

    def _change(self, names):
        self._names |= names
        # The next start sweeps drafts away, so their names make no difference.
        if kept := {path: file for path, file in names.items() if path.suffix != UNPUBLISHED}:
            self._changes.append((kept, {path.parent for path in names}))

    def present(self):
        return {path: file.written for path, file in _reachable(self._names).items()}

    def images(self, stride=1):
        """Each is the bytes of every file, by path. The first has lost all that can be lost."""
        for survives in product(*([False, True] if waiting else [True] for _, waiting in self._changes)):
            names = {}
            for (change, _), kept in zip(self._changes, survives, strict=True):
                names.update(change if kept else {})
            files = _reachable(names)
            yield (image := {path: file.synced for path, file in files.items()})
            for path, file in files.items():
                if file.written != file.synced:
                    yield from (image | {path: data} for data in file.remains(stride))


def _reachable(names):
    return {
        path: file
        for path, file in names.items()
        if isinstance(file, File) and path.suffix != UNPUBLISHED and names.get(path.parent)
    }


def logs_in(image):
    """What a reader finds in each log, those in the trash too: its events, and whether damage follows them."""
    return {path: _read(data) for path, data in image.items() if path.name.endswith(SUFFIX)}


@cache
def _read(data):
    events = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log")).write_bytes(data)
        try:
            with LogReader(path) as log:
                for batch in log.batches():
                    events += map(encode, batch.events)
        except Damaged:
            return events, True
    return events, False
