"""A session as the API shows it."""

from gateway.sessions.turn_policy import TurnPolicy
from persistence.schema.shapes import Object, Shape
from projections.listing import Listing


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


class OneSession(Shape):
    session: Summary


def summarise(listing: Listing, policy: TurnPolicy) -> Summary:
    """A listing is stored, and a summary is not, because whether a turn still runs depends on the time."""
    return Summary(
        session_id=listing.id,
        created_at=listing.created_at,
        updated_at=listing.updated_at,
        blank=listing.blank is True,
        running=listing.open_turn is not None and not policy.is_over(listing.open_turn),
        title=listing.title,
        cwd=listing.cwd,
        parent_session_id=listing.parent,
        pinned=listing.pinned,
        archived=listing.archived,
        tags=listing.tags,
        meta=listing.meta or {},
        damaged=listing.fault is not None and not listing.fault.newer_format,
    )
