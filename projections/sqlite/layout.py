"""How values are laid out in the cache: what its writer and its readers must agree on."""

import re
import sqlite3
import threading
from contextlib import closing
from zlib import crc32

import msgspec
import zstandard

from persistence.errors import StorageError
from persistence.schema.gaps import Gap
from persistence.store import START, Position, Stamp
from projections.filters import SEARCH_FILTERS
from projections.folds import BUILT_IN
from projections.tokens import TOKENS_VERSION

# Raise this when schema.sql changes, and when readers learn to read a log that they used to refuse.
SCHEMA_VERSION = 18
_FOLDS = [(key, unit.version) for key, unit in BUILT_IN.units().items()]
_FILTERS = [filter.name for filter in SEARCH_FILTERS]
CACHE_VERSION = f"{SCHEMA_VERSION}/{TOKENS_VERSION}/{_FOLDS}/{_FILTERS}"

# Messages are short and alike. With this text as a dictionary, each one compresses well on its own.
_COMMON = (
    b'{"sessionListMetadata":[1,{"blank":false,"lastPromptAt":17}],"labels":[1,{"title":"}],"firstPrompts":[1,[["]]],'
    b'"turn":[1,[1,null]],"historyMarks":[1,[1,true,-1]],"importSource":[1,null],"importProgress":[1,null]}'
    b'{"type":"reasoning","text":"},{"type":"tool-call","id":"call_","name":"","arguments":"{\\"'
    b'","role":"tool","content":[{"type":"tool-result","callId":"call_","content":[{"type":"text","text":"'
    b'"}],"isError":false}],"meta":{"}],"source":{"kind":"model","provider":"","model":""},"time":17'
    b'","role":"user","content":[{"type":"text","text":"}],"source":{"kind":"user"},"time":17'
    b'{"id":"","role":"assistant","content":[{"type":"text","text":"'
)
_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BEFORE_ID = b'{"id":"'
_UUID_END = len(_BEFORE_ID) + 36
_CRC_SIZE = 4
_OLDEST_SQLITE = (3, 34)

Key = str | bytes  # a message's id as it is stored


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


class Corrupt(Exception):
    """The cache holds something that its writer cannot have put there."""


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


class _Packers(threading.local):
    def __init__(self) -> None:
        common = zstandard.ZstdCompressionDict(_COMMON, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        bare = zstandard.FORMAT_ZSTD1_MAGICLESS
        settings = zstandard.ZstdCompressionParameters.from_level(1, source_size=2**16, format=bare)
        self.pack = zstandard.ZstdCompressor(dict_data=common, compression_params=settings).compress
        self.unpacker = zstandard.ZstdDecompressor(dict_data=common, format=bare).decompressobj


_packers = _Packers()


def key_of(message_id: str) -> Key:
    """Most ids are UUIDs, which fit in 16 bytes. SQLite never takes a blob for equal to a text."""
    return bytes.fromhex(message_id.replace("-", "")) if _UUID.fullmatch(message_id) else message_id


def id_of_key(key: Key) -> str:
    if isinstance(key, str):
        return key
    digits = key.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def row_checksum(progress: bytes, listing: bytes) -> int:
    """SQLite does not notice a changed byte in a value, and one in a list row could hide a conversation."""
    return crc32(listing, crc32(progress))


def pack(text: bytes, key: Key = "") -> bytes:
    """Given a message's key, a UUID is left out of its JSON. The checksum covers it all the same."""
    rest = text[_UUID_END:] if isinstance(key, bytes) else text
    return crc32(text).to_bytes(_CRC_SIZE) + _packers.pack(rest)


def unpack(packed: bytes, key: Key = "") -> bytes:
    text = _packers.unpacker().decompress(packed[_CRC_SIZE:])
    if isinstance(key, bytes):
        text = _BEFORE_ID + id_of_key(key).encode() + text
    if crc32(text).to_bytes(_CRC_SIZE) != packed[:_CRC_SIZE]:
        raise Corrupt("a row fails its checksum")
    return text


decode_progress = msgspec.json.Decoder(IndexProgress).decode
