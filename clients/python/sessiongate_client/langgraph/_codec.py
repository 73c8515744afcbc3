"""Values as LangGraph's serializer sees them, and those as JSON. No I/O.

The serializer makes MessagePack, and a **tree** is that unpacked into plain data. We store trees as JSON, in which a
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

Tree = Any
Shorten = Callable[[Tree, int], Any]  # Given a tree and its depth, it returns the JSON to store for it, or None.
Expand = Callable[[str, Any], Tree]  # Given the key and value of what `Shorten` returned, it returns the tree.

_OPAQUE = 127  # The code of an `Ext` that holds any output of a serializer other than MessagePack.
_DEEPEST = 24  # A level of trees takes up to three of JSON, of which the gateway accepts 100.


class Ext(NamedTuple):
    """An object, which the serializer has packed apart."""

    code: int
    packed: bytes


def pack(tree: Tree) -> bytes:
    return ormsgpack.packb(tree, default=lambda ext: ormsgpack.Ext(*ext), option=ormsgpack.OPT_NON_STR_KEYS)


def unpack(packed: bytes) -> Tree:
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

    def dump(self, value: Any) -> Tree:
        if value is None or (self._is_known and type(value) is bytes):  # The serializer does not pack these alone.
            return value
        kind, data = self._plain.dumps_typed(value)
        return unpack(data) if self._is_known and kind == "msgpack" else Ext(_OPAQUE, pack([kind, bytes(data)]))

    def load(self, tree: Tree) -> Any:
        if tree is None:
            return None
        if type(tree) is Ext and tree.code == _OPAQUE:
            return self._plain.loads_typed(tuple(unpack(tree.packed)))
        return self._plain.loads_typed(("msgpack", pack(tree)))

    def seal(self, record: Json) -> Json:
        """Encrypt a whole record. If each value were encrypted, we could not tell which are stored already."""
        return record if self._plain is self._serde else {"sealed": to_json(list(self._serde.dumps_typed(record)))}

    def unseal(self, data: Json) -> Json:
        if "sealed" not in data:
            return data
        if self._plain is self._serde:
            raise ValueError("this thread is encrypted: give GatewaySaver the `serde` that it was written with")
        return dict(self._serde.loads_typed(tuple(from_json(data["sealed"]))))


def to_json(tree: Tree, shorten: Shorten | None = None, depth: int = 0) -> Any:
    """What JSON cannot hold becomes an object with one key, which starts with `$`."""
    if shorten and (shortened := shorten(tree, depth)) is not None:
        return shortened
    if isinstance(tree, bytes):
        return {"$bytes": base64.b64encode(tree).decode()}
    if isinstance(tree, float) and not math.isfinite(tree):
        return {"$float": str(tree)}
    if not isinstance(tree, list | tuple | dict):
        return tree
    if depth > _DEEPEST:
        return {"$json": json.dumps(to_json(tree, shorten), ensure_ascii=False)}
    if isinstance(tree, Ext):
        return {"$object": [tree.code, to_json(unpack(tree.packed), shorten, depth + 1)]}
    if not isinstance(tree, dict):
        return [to_json(item, shorten, depth + 1) for item in tree]
    if all(isinstance(key, str) and not key.startswith("$") for key in tree):
        return {key: to_json(value, shorten, depth + 1) for key, value in tree.items()}
    return {"$pairs": [[to_json(key), to_json(value, shorten, depth + 1)] for key, value in tree.items()]}


def from_json(stored: Any, expand: Expand | None = None) -> Tree:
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


def dict_of(pairs: list[Tree]) -> dict[Tree, Tree]:
    return {_hashable(key): value for key, value in pairs}


def _hashable(key: Tree) -> Tree:
    return tuple(map(_hashable, key)) if type(key) is list else key
