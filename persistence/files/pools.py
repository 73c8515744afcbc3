"""The threads in which a data folder's blocking calls run."""

import errno
from functools import partial

from persistence.errors import Gone, StorageError
from persistence.files.folder import Folder
from persistence.threads import Threads

# Syncs of different logs overlap, and the file system joins them into one journal commit.
_WRITE_THREADS = 16
_READ_THREADS = 4


class Pools:
    """`write`, `read` and `upkeep` each run a call in a thread, and report its OSError as StorageError."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        writers = Threads(_WRITE_THREADS, "log-write", partial(self._translate, "written"))
        readers = Threads(_READ_THREADS, "log-read", partial(self._translate, "read"))
        # Long jobs have their own threads, so that they cannot keep one from the writers.
        upkeep = Threads(_READ_THREADS, "log-upkeep", partial(self._translate, "written"))
        self._all = writers, readers, upkeep
        self.write, self.read, self.upkeep = writers.run, readers.run, upkeep.run
        self.write_in_two_steps = writers.run_in_two_steps

    def close(self) -> None:
        for threads in self._all:
            threads.close()
        self.folder.close_handles()

    def _translate(self, action: str, error: OSError) -> Exception:
        if action == "read" and error.errno == errno.ENOENT:
            return Gone("the session's log is no longer there")
        if error.errno in (errno.EMFILE, errno.ENFILE):
            self.folder.close_handles()
        return StorageError(f"the log could not be {action}: {error.strerror or error}")
