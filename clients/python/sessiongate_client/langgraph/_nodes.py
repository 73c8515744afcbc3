"""Values as LangGraph's serializer sees them, and those as JSON. No I/O.

The serializer makes MessagePack, and a **node** is that unpacked into plain data. We store nodes as JSON, in which a
redaction can find a text. Only the serializer turns them back into objects, so its list of allowed types holds.
"""

import base64
import hashlib
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from ._layout import Json

Node = Any
Shorten = Callable[[Node, int], Any]  # Given a node and its depth, it returns the JSON to store for it, or None.
Expand = Callable[[str, Any], Node]  # Given the key and value of what `Shorten` returned, it returns the node.

_OPAQUE = 127  # The code of an `Ext` that holds any output of a serializer other than MessagePack.
_DEEPEST = 24  # A level of nodes takes up to three of JSON, of which the gateway accepts 100.


class Ext(NamedTuple):
    """An object, which the serializer has packed apart."""

    code: int
    packed: bytes


def pack(node: Node) -> bytes:
    return ormsgpack.packb(node, default=lambda ext: ormsgpack.Ext(*ext), option=ormsgpack.OPT_NON_STR_KEYS)


def unpack(packed: bytes) -> Node:
    return ormsgpack.unpackb(packed, ext_hook=Ext, option=ormsgpack.OPT_NON_STR_KEYS)


def digest(packed: bytes) -> bytes:
    return hashlib.sha256(packed).digest()


class Codec:
    """Uses the application's serializer. An unknown one may encrypt, so we never look into what that makes."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde = serde
        self._plain = serde.serde if type(serde) is EncryptedSerializer else serde
        self._is_known = type(self._plain).dumps_typed is JsonPlusSerializer.dumps_typed
        self.is_readable = self._is_known and self._plain is serde

    def dump(self, value: Any) -> Node:
        if value is None or (self._is_known and type(value) is bytes):  # The serializer does not pack these alone.
            return value
        kind, data = self._plain.dumps_typed(value)
        return unpack(data) if self._is_known and kind == "msgpack" else Ext(_OPAQUE, pack([kind, bytes(data)]))

    def load(self, node: Node) -> Any:
        if node is None:
            return None
        if type(node) is Ext and node.code == _OPAQUE:
            return self._plain.loads_typed(tuple(unpack(node.packed)))
        return self._plain.loads_typed(("msgpack", pack(node)))

    def seal(self, record: Json) -> Json:
        """Encrypt a whole record. If each value were encrypted, we could not tell which are stored already."""
        return record if self._plain is self._serde else {"sealed": to_json(list(self._serde.dumps_typed(record)))}

    def unseal(self, data: Json) -> Json:
        if "sealed" not in data:
            return data
        if self._plain is self._serde:
            raise ValueError("this thread is encrypted: give GatewaySaver the `serde` that it was written with")
        return dict(self._serde.loads_typed(tuple(from_json(data["sealed"]))))


def to_json(node: Node, shorten: Shorten | None = None, depth: int = 0) -> Any:
    """What JSON cannot hold becomes an object with one key, which starts with `$`."""
    if shorten and (shortened := shorten(node, depth)) is not None:
        return shortened
    if isinstance(node, bytes):
        return {"$bytes": base64.b64encode(node).decode()}
    if isinstance(node, float) and not math.isfinite(node):
        return {"$float": str(node)}
    if not isinstance(node, list | tuple | dict):
        return node
    if depth > _DEEPEST:
        return {"$json": json.dumps(to_json(node, shorten), ensure_ascii=False)}
    if isinstance(node, Ext):
        return {"$object": [node.code, to_json(unpack(node.packed), shorten, depth + 1)]}
    if not isinstance(node, dict):
        return [to_json(item, shorten, depth + 1) for item in node]
    if all(isinstance(key, str) and not key.startswith("$") for key in node):
        return {key: to_json(value, shorten, depth + 1) for key, value in node.items()}
    return {"$pairs": [[to_json(key), to_json(value, shorten, depth + 1)] for key, value in node.items()]}


def from_json(stored: Any, expand: Expand | None = None) -> Node:
    if type(stored) is list:
        return [from_json(item, expand) for item in stored]
    if type(stored) is not dict:
        return stored
    if len(stored) != 1 or not (tag := next(iter(stored))).startswith("$"):
        return {key: from_json(value, expand) for key, value in stored.items()}
    data = stored[tag]
    match tag:
        case "$bytes":
            return base64.b64decode(data)
        case "$float":
            return float(data)
        case "$json":
            return from_json(json.loads(data), expand)
        case "$object":
            return Ext(data[0], pack(from_json(data[1], expand)))
        case "$pairs":
            return dict_of(from_json(data, expand))
    if not expand:
        raise ValueError(f"a stored value has the unknown tag {tag!r}")
    return expand(tag, data)


def dict_of(pairs: list[Node]) -> dict[Node, Node]:
    return {_hashable(key): value for key, value in pairs}


def _hashable(key: Node) -> Node:
    return tuple(map(_hashable, key)) if type(key) is list else key
