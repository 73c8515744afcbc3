"""A session as the list shows it."""

from typing import Literal

from gateway.sessions.services import Services
from persistence.schema.events import encode
from persistence.schema.shapes import Object, Shape, Time
from projections.listing import Listing

ListCursor = tuple[Literal["list"], Time, str]


class Summary(Shape):
    session_id: str
    created_at: int
    updated_at: int
    blank: bool
    running: bool
    title: str | None
    cwd: str | None
    parent_session_id: str | None
    pinned: bool
    archived: bool
    tags: tuple[str, ...]
    meta: Object
    damaged: bool


class SessionList(Shape):
    items: list[Summary]
    next_cursor: str | None
    pending: int


def summarise(listing: Listing, services: Services, *, blank: bool) -> Summary:
    turn = listing.activity
    return Summary(
        listing.id,
        listing.created_at,
        listing.updated_at,
        blank,
        turn is not None and not services.policy.is_over(turn.at, turn.timeout_ms, turn.runner, services.clock()),
        listing.title,
        listing.cwd,
        listing.parent,
        listing.pinned,
        listing.archived,
        listing.tags,
        listing.meta or {},
        listing.fault is not None and not listing.fault.total,
    )


def summarise_live(listing: Listing, services: Services) -> Summary:
    return summarise(listing, services, blank=listing.blank is True)


def listed_size(listing: Listing) -> int:
    """Bytes of the fields that have no limit, for bounding a page."""
    return len(listing.cwd or "") + (len(encode((listing.meta, listing.tags))) if listing.meta or listing.tags else 0)
