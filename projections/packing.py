"""How both indexes compress a message or another short JSON text."""

import re
import threading
from zlib import crc32

import zstandard

# Messages are short and alike. With this text as a dictionary, each one compresses well on its own.
# PostgreSQL keeps its rows from one release to the next, so the text can never change.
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

Key = str | bytes  # a message's id as it is stored


class Corrupt(Exception):
    """An index holds something that its writer cannot have put there."""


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
