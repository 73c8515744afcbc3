"""How values are laid out in the cache: what its writer and its readers must agree on."""

import sqlite3
from contextlib import closing
from zlib import crc32

import msgspec
import zstandard

from persistence.errors import StorageError
from persistence.schema.gaps import Gap
from persistence.store import START, Position, Stamp
from projections.filters import SEARCH_FILTERS
from projections.folds import BUILT_IN
from projections.packing import Corrupt
from projections.tokens import TOKENS_VERSION

# Raise this when schema.sql changes, and when readers learn to read a log that they used to refuse.
SCHEMA_VERSION = 18
_FOLDS = [(key, unit.version) for key, unit in BUILT_IN.units().items()]
_FILTERS = [filter.name for filter in SEARCH_FILTERS]
CACHE_VERSION = f"{SCHEMA_VERSION}/{TOKENS_VERSION}/{_FOLDS}/{_FILTERS}"

_OLDEST_SQLITE = (3, 34)


class IndexProgress(msgspec.Struct, array_like=True, gc=False):
    """How far into which log a session's rows go."""

    identity: str
    position: Position = START
    stamp: Stamp | None = None  # of the log when these rows were last brought forward
    complete: bool = False  # The log with that stamp has nothing more that can be read.
    edited_seq: int = -1  # of the last event that ended a row
    context_seq: int = -1  # of the context/replace in force
    tick: int = 0  # the time and count of its last search entry, which the next one must exceed
    ops: int = 0
    deltas: int = 0
    since_waypoint: int = 0  # bytes of JSON since the last waypoint
    cut: tuple[int, Gap] | None = None  # the seq at which the log was cut short, and what is missing there
    is_annotated: bool = False


def check_sqlite() -> None:
    with closing(sqlite3.connect(":memory:")) as db:
        has_search = ("ENABLE_FTS5",) in db.execute("PRAGMA compile_options")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE or not has_search:
        needed, found = ".".join(map(str, _OLDEST_SQLITE)), sqlite3.sqlite_version + " without FTS5" * (not has_search)
        raise StorageError(f"a data folder needs SQLite {needed} or later with FTS5, and this Python has {found}")


def is_corruption(error: BaseException) -> bool:
    """Whether only a new cache will help, as opposed to waiting for a lock or for space."""
    if isinstance(error, sqlite3.Error):
        temporary = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        temporary += (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_PROTOCOL)  # type: ignore[assignment]
        return getattr(error, "sqlite_errorcode", 0) & 0xFF not in (*temporary, sqlite3.SQLITE_INTERRUPT)
    return isinstance(error, Corrupt | zstandard.ZstdError | msgspec.DecodeError | TypeError | UnicodeError)


def row_checksum(progress: bytes, listing: bytes) -> int:
    """SQLite does not notice a changed byte in a value, and one in a list row could hide a conversation."""
    return crc32(listing, crc32(progress))


decode_progress = msgspec.json.Decoder(IndexProgress).decode
