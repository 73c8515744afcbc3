"""Remembers which files have been imported, so that an import with nothing new reads none of them.

The ledger is only a cache. How far an import has got is in the session's own log, so losing this costs one reading.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from gateway.formats.stamps import Stamp, stamp_of
from gateway.formats.tools import READERS_VERSION, TOOLS
from gateway.importer.outcome import Outcome, Status
from gateway.importer.sources import Source
from persistence.names import hash_of, name_of

if TYPE_CHECKING:
    from gateway.formats.steps import Transcript

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, entries TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS side_files (path BLOB, side BLOB, stamp TEXT, PRIMARY KEY (path, side)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS side_files_by_side ON side_files (side);
"""
# Another release may read more of a file, or read one that this release cannot.
_READERS = hash_of(f"{READERS_VERSION} {' '.join(TOOLS)}")[:8]


class Entry(NamedTuple):
    """What a repeated import would say of one conversation, for as long as it and its session's log stay the same."""

    stamp: str  # It names the conversation and its state, or is empty if its reader cannot tell.
    status: Status
    cause: str | None
    session_id: str | None
    claimed_id: str | None
    log_id: str
    seq: int
    log_stamp: Stamp | None  # of the log's file, if that is on this machine

    def outcome(self, path: Path) -> Outcome:
        return Outcome(path, self.status, self.cause, session_id=self.session_id, claimed_id=self.claimed_id)


class Ledger:
    def __init__(self, path: Path, data: Path | None = None) -> None:
        self._path, self._data = path, data
        self._db: sqlite3.Connection | None = None

    @classmethod
    def of_folder(cls, data: Path) -> Self:
        return cls(data / "cache" / "imports.sqlite", data)

    @classmethod
    def of_url(cls, url: str, token: str) -> Self:
        import platformdirs

        folder = platformdirs.user_cache_path("sessiongate", appauthor=False)
        return cls(folder / f"imports-{hash_of(f'{url} {token}')}.sqlite")

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def recall(self, source: Source) -> tuple[list[Entry], bool]:
        """A file's entries, and whether they are all that it holds now: neither it nor a side file has changed."""
        with suppress(sqlite3.Error, OSError, ValueError, TypeError), self._opened() as db:
            key = (_key(source.path),)
            for stamp, entries in db.execute("SELECT stamp, entries FROM files WHERE path = ?", key).fetchall():
                if stamp.startswith(_READERS):
                    sides = db.execute("SELECT side, stamp FROM side_files WHERE path = ?", key).fetchall()
                    same = stamp == _stamp(source) and all(stamp_of(os.fsdecode(side)) == was for side, was in sides)
                    return [Entry(*entry) for entry in json.loads(entries)], same
        return [], False

    def record(self, source: Source, entries: list[Entry], sides: dict[Path, Stamp], *, whole: bool) -> None:
        """Unless the entries are the `whole` file, it will be read again. Earlier side files stay on record."""
        # A data folder is made by its gateway alone, and this file may have needed none.
        if self._data and not self._data.is_dir():
            return
        with suppress(sqlite3.Error, OSError), self._opened(create=True) as db:
            key, stamp = _key(source.path), _stamp(source) if whole else _READERS
            db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (key, stamp, json.dumps(entries)))
            rows = [(key, _key(side), stamp) for side, stamp in sides.items()]
            db.executemany("INSERT OR REPLACE INTO side_files VALUES (?, ?, ?)", rows)

    def side_files_of(self, source: Source) -> dict[Path, Stamp]:
        """The side files on record, as they were then."""
        with suppress(sqlite3.Error, OSError), self._opened() as db:
            rows = db.execute("SELECT side, stamp FROM side_files WHERE path = ?", (_key(source.path),))
            return {Path(os.fsdecode(side)): stamp for side, stamp in rows}
        return {}

    def dependents(self, side: Path) -> list[Path]:
        """The transcripts that were read with this side file, or found it missing."""
        with suppress(sqlite3.Error, OSError), self._opened() as db:
            rows = db.execute("SELECT path FROM side_files WHERE side = ?", (_key(side),))
            return [Path(os.fsdecode(path)) for (path,) in rows]
        return []

    def entry_for(self, outcome: Outcome, stamp: str) -> Entry:
        status: Status = "unchanged" if outcome.status == "imported" else outcome.status
        ids = outcome.session_id, outcome.claimed_id, outcome.log_id
        return Entry(stamp, status, outcome.cause, *ids, outcome.seq, self.log_stamp(outcome.session_id))

    def log_stamp(self, session_id: str | None) -> Stamp | None:
        """This tells that a log is unchanged without the cost of starting a gateway."""
        if self._data and session_id:
            return stamp_of(os.path.join(self._data, "sessions", f"{name_of(session_id)}.jsonl.zstd"))
        return None

    @contextmanager
    def _opened(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        if not self._path.exists():  # A gateway deletes its cache folder in order to rebuild it.
            self.close()
            if not create:
                raise FileNotFoundError
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            if not self._db:
                self._db = sqlite3.connect(self._path, timeout=1)
                self._db.executescript(_SCHEMA)
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            self.close()
            if not isinstance(error, sqlite3.OperationalError):  # It is corrupt, and not merely busy or full.
                self._path.unlink()
            raise


def stamp_of_transcript(transcript: "Transcript") -> str:
    """The `stamp` of its entry."""
    return transcript.stamp and f"{transcript.header.session_id} {transcript.stamp}"


def _key(path: Path) -> bytes:
    return os.fsencode(os.path.abspath(path))


def _stamp(source: Source) -> str:
    return f"{_READERS} {source.stamp} {source.named}"
