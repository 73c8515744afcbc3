"""Real disks that record what is asked of them, fail or wait when told to, or follow another system's rules."""

import errno
import os
import threading
from collections import Counter
from contextlib import suppress

import psutil

from persistence.files.disk import Disk


class WatchedDisk(Disk):
    def __init__(self):
        self.steps = []
        self.failures = Counter()  # how many more times each step fails
        self.handles = set()
        self.syncing = threading.Event()  # Clear it to hold every sync.
        self.syncing.set()

    def _step(self, name):
        self.steps.append(name)
        if self.failures[name]:
            self.failures[name] -= 1
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def create(self, path):
        self._step("create")
        self.handles.add(fd := super().create(path))
        return fd

    def open(self, path):
        self._step("open")
        self.handles.add(fd := super().open(path))
        return fd

    def write(self, fd, data):
        # A full disk takes part of the bytes before it fails.
        done = super().write(fd, data[: len(data) // 2] if self.failures["write"] else data)
        self._step("write")
        return done

    def sync(self, fd):
        self._step("sync")
        assert self.syncing.wait(30)
        super().sync(fd)

    def truncate(self, fd, size):
        self._step("truncate")
        super().truncate(fd, size)

    def close(self, fd):
        self.handles.remove(fd)
        super().close(fd)

    def rename(self, old, new):
        self._step("rename")
        super().rename(old, new)

    def sync_folder(self, path):
        self._step("sync_folder")
        super().sync_folder(path)


class WindowsDisk(Disk):
    """A file that this process or one of its children has open cannot be renamed, replaced or removed."""

    def __init__(self):
        self.refusals = 0

    def rename(self, old, new):
        self._refuse_if_open(old, winerror=32)
        self._refuse_if_open(new, winerror=5)
        super().rename(old, new)

    def remove(self, path):
        self._refuse_if_open(path, winerror=32)
        super().remove(path)

    def _refuse_if_open(self, path, winerror):
        for process in (psutil.Process(), *psutil.Process().children()):
            with suppress(psutil.Error):
                if any(file.path == str(path.resolve()) for file in process.open_files()):
                    self.refusals += 1
                    error = PermissionError(errno.EACCES, "the file is being used by another process")
                    error.winerror = winerror
                    raise error
