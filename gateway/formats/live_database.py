"""Reads a SQLite database that another program is writing, with no lock and no change to any file.

Python's own `sqlite3` cannot do that. With `immutable` it misses what is in the write-ahead log. With `mode=ro` it
takes locks and writes the `-shm` file. And with its locks turned off, it deletes an empty log under the program that
still writes to it. APSW lets us give SQLite a file system on which it can only read.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import apsw

from gateway.formats.errors import SourceError
from gateway.formats.source_file import SourceFile
from gateway.formats.stamps import Stamp, stamp_of

_WITHOUT_LOCKS = "win32-none" if os.name == "nt" else "unix-none"
_LOG_HEADER_BYTES = 32
_ATTEMPTS = 20


class _ReadOnlyFiles(apsw.VFS):
    NAME = "sessiongate-read-only"

    def __init__(self) -> None:
        super().__init__(self.NAME, _WITHOUT_LOCKS)

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> apsw.VFSFile:
        # Under root, SQLite sets the owner of any file that it opens as a log, so it is not told that this is one.
        kind = flags[0] & apsw.SQLITE_OPEN_MAIN_DB or apsw.SQLITE_OPEN_SUBJOURNAL
        flags[0] = kind | apsw.SQLITE_OPEN_READONLY
        return apsw.VFSFile(_WITHOUT_LOCKS, name, flags)

    def xDelete(self, filename: str, syncdir: bool) -> None:
        raise apsw.ReadOnlyError(f"{filename} may not be deleted")


_FILES = _ReadOnlyFiles()  # SQLite knows it for as long as this object lives.


class LiveDatabase:
    """Each query sees one commit whole. A later query may see a later commit."""

    def __init__(self, file: SourceFile) -> None:
        self._path = file.path.resolve()
        self._log = file.beside(Path(f"{self._path}-wal")).path
        self._connection: apsw.Connection | None = None
        self._opened_as: tuple[Stamp, bytes] = ("", b"")

    def query(self, sql: str, **parameters: Any) -> list[Any]:
        """With no lock, the writer may overwrite pages during a query. So an answer counts only if it has not."""
        for attempt in range(_ATTEMPTS):
            try:
                rows = self._connected().execute(sql, parameters).fetchall()
                if self._version() == self._opened_as:
                    return rows
            except (apsw.Error, UnicodeDecodeError) as error:
                if self._version() == self._opened_as:
                    raise SourceError(f"the database cannot be read: {error}") from None
            self.close()
            time.sleep(attempt / 1000)
        raise SourceError("the database kept changing while it was read; import it again")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _version(self) -> tuple[Stamp, bytes]:
        """A commit only adds to the log. Pages change when it is copied to the database, or begun anew."""
        header = b""
        with suppress(FileNotFoundError), self._log.open("rb", buffering=0) as log:
            header = log.read(_LOG_HEADER_BYTES)
        return stamp_of(self._path), header

    def _connected(self) -> apsw.Connection:
        if not self._connection:
            _, log_header = self._opened_as = self._version()
            uri = f"file:{quote(os.fsencode(self._path))}?immutable={int(not log_header)}"
            flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
            self._connection = apsw.Connection(uri, flags, _FILES.NAME)
            # In this mode SQLite keeps its index of the log in memory, and not in the shared `-shm` file.
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY").fetchall()
        return self._connection
