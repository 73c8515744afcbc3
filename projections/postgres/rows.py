"""Turning a commit into the arguments of the database's `append`. No I/O."""

import hashlib
import re
from typing import NamedTuple

from persistence.frames import SLICE, make_frame
from persistence.schema.events import Event, encode
from persistence.schema.messages import Message, texts
from persistence.schema.shapes import Object
from projections import changes
from projections.listing import Listing
from projections.tokens import index_text
from projections.views import OPS_KEPT

_TOKEN = re.compile(rb"[a-z0-9\x80-\xff]+")
_LONGEST_TOKEN = 100


class RowChange(NamedTuple):
    kind: str
    seq: int
    time: int = 0
    place: int = 0
    message_id: bytes = b""
    size: int = 0
    body: bytes = b""
    tokens: str | None = None


class Prepared:
    """Implements Rows, by listing what is to be done."""

    def __init__(self, events: list[Event], lines: bytes) -> None:
        self.frames = _frames(lines, events[0].seq - 1) if events else []
        self.changes: list[RowChange] = []
        for event in events:
            changes.apply(event, self)

    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        body, tokens = encode(message), spaced(index_text(texts(message.content)))
        self.changes.append(RowChange("put", seq, time, place, message.id.encode(), len(body), body, tokens))

    def remove(self, message_id: str, seq: int) -> None:
        self.changes.append(RowChange("remove", seq, message_id=message_id.encode()))

    def remove_all(self, seq: int) -> None:
        self.changes.append(RowChange("remove all", seq))

    def set_context(self, seq: int, messages: list[Message]) -> None:
        self.changes.append(RowChange("set context", seq))
        for place, message in enumerate(messages):
            self.changes.append(RowChange("add context", seq, 0, place, message.id.encode(), body=encode(message)))

    def keep_op(self, op: Object, seq: int) -> None:
        self.changes.append(RowChange("op", seq, size=OPS_KEPT, body=encode(op)))


def spaced(text: str) -> str | None:
    """The tokens of an `index_text` with a space either side of each, so that a phrase is a substring."""
    found = _TOKEN.findall(text.encode().lower())
    tokens = [token if len(token) <= _LONGEST_TOKEN else hashlib.sha256(token).hexdigest().encode() for token in found]
    return f" {b' '.join(tokens).decode()} " if tokens else None


def key_of(text: str) -> str:
    """A stand-in of fixed length for text that is only ever compared."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def listed(listing: Listing) -> tuple[object, ...]:
    cwd = None if listing.cwd is None else key_of(listing.cwd)
    runner = key_of(listing.activity.runner) if listing.activity and listing.activity.runner else None
    flags = listing.blank is True, listing.archived, listing.pinned
    return encode(listing), -listing.updated_at, *flags, cwd, [key_of(tag) for tag in listing.tags], runner


def _frames(lines: bytes, last_seq: int) -> list[tuple[int, int, bytes]]:
    """The transaction keeps a commit whole, so it can be cut into frames that are cheap to read one at a time."""
    frames, start = [], 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + SLICE) + 1 or lines.index(b"\n", start) + 1
        last_seq += lines.count(b"\n", start, end)
        frames.append((last_seq, end - start, make_frame(lines[start:end])))
        start = end
    return frames
