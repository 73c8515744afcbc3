"""A session's name, which is the key of its log in a store and the stem of its file.

A name is a scope followed by the escaped session id. The scope says who owns the session, and is empty for the
sessions of the shared token.
"""

import hashlib
import re
from urllib.parse import unquote

OWNER_HASH_LENGTH = 20
OWNER_HASH_PATTERN = f"[0-9a-f]{{{OWNER_HASH_LENGTH}}}"
SCOPE_PATTERN = OWNER_HASH_PATTERN + "@"

_PLAIN = re.compile(r"[a-z0-9][a-z0-9_-]*")
_DEVICE = re.compile(r"con|prn|aux|nul|com[0-9]|lpt[0-9]")
_HASHED = re.compile(r"~[0-9a-f]{40}")
_SCOPE = re.compile(SCOPE_PATTERN)
_KEPT = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789_-")
_LONGEST = 200


class Loggable(str):
    """Marks text as safe for the JSON log, which withholds all other text in case it quotes a conversation."""


def scope_of_owner(owner: str | None) -> str:
    return "" if owner is None else scope_of_hash(hashlib.sha256(owner.encode()).hexdigest()[:OWNER_HASH_LENGTH])


def scope_of_hash(owner_hash: str) -> str:
    return owner_hash + "@"


def hash_of_scope(scope: str) -> str:
    """What the API calls an owner whose `sub` may not be known."""
    return scope[:OWNER_HASH_LENGTH]


def scope_of_name(name: str) -> str:
    return found[0] if (found := _SCOPE.match(name)) else ""


def without_scope(name: str) -> str:
    return name.removeprefix(scope_of_name(name))


def name_of(session_id: str, scope: str = "") -> str:
    """A name that is safe on every file system, and distinct on those that ignore case."""
    return scope + _unscoped(session_id)


def is_hashed(name: str) -> bool:
    return name.startswith("~")


def hash_of(text: str) -> str:
    """A stand-in of fixed length for text that is only ever compared, and may be long or hold NUL."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _unscoped(session_id: str) -> str:
    # A hashed name stands for itself, because it is the only id left to a log whose header is lost.
    if (_PLAIN.fullmatch(session_id) and not _DEVICE.fullmatch(session_id)) or _HASHED.fullmatch(session_id):
        return session_id
    raw = session_id.encode()
    escaped = "".join(chr(byte) if at and byte in _KEPT else f"%{byte:02x}" for at, byte in enumerate(raw))
    return escaped if len(escaped) <= _LONGEST else "~" + hashlib.sha256(raw).hexdigest()[:40]


def id_of(name: str) -> str | None:
    """The session id that leads to this name, or None if none does."""
    name = without_scope(name)
    session_id = unquote(name)
    return session_id if name.isascii() and 0 < len(name) <= _LONGEST and name_of(session_id) == name else None
