"""Keeping a session's labels from filling memory, where the list holds them for every session."""

from contextlib import aclosing, suppress

from msgspec.structs import replace

from persistence.errors import Damaged, Gone, InvalidParams, Unreadable
from persistence.schema.events import SessionUpdate, encode
from persistence.schema.shapes import Object
from persistence.store import START, Log
from persistence.streams import events_of
from projections.index import SessionIndex
from projections.listing import Listing

_MAX_BYTES = 128 * 1024


def check_labels(labels: SessionUpdate) -> None:
    """The list filters by these two, so unlike `meta` they cannot be left in the log."""
    for field, value in (("cwd", labels.cwd), ("tags", labels.tags)):
        if value and len(encode(value)) > _MAX_BYTES:
            raise InvalidParams(f"`{field}` may take at most {_MAX_BYTES >> 10} KiB; put large values in `meta`")


async def with_meta(listing: Listing, log: Log, index: SessionIndex | None = None) -> Listing:
    """The listing with its large `meta` read from the log. It has none if the log is gone, or damage is in the way."""
    if listing.large_meta:
        with suppress(Unreadable, Gone):
            return replace(listing, meta=await read_meta(listing, log, index) or None, large_meta=None)
    return listing


async def read_meta(listing: Listing, log: Log, index: SessionIndex | None) -> Object:
    if not listing.large_meta:
        return listing.meta or {}
    seq = listing.large_meta.seq
    near = await index.position_before(log, seq) if index else START
    async with aclosing(events_of(log.read(seq - 1, near))) as events:
        if (event := await anext(events, None)) and isinstance(event.data, SessionUpdate):
            return event.data.meta or {}
    raise Damaged(f"event {seq}, which set the session's `meta`, is not in the log")


def unbounded_size(listing: Listing) -> int:
    """Bytes of the fields that can be long, and so could make a page too large."""
    size = len(listing.cwd or "") + (listing.large_meta.size if listing.large_meta else 0)
    return size + (len(encode((listing.meta, listing.tags))) if listing.meta or listing.tags else 0)
