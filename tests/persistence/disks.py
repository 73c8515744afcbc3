"""A real disk that records what is asked of it, and fails or waits when told to."""

import errno
import os
import threading
from collections import Counter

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
