"""A session as the API shows it."""

from gateway.sessions.turn_policy import TurnPolicy
from persistence.schema.shapes import Object, Shape
from projections.folds.origin import Relation
from projections.listing import Listing
from projections.workspaces import usual_spelling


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
    tool: str | None
    model: str | None
    message_count: int | None
    relation: Relation | None


class OneSession(Shape):
    session: Summary


def summarise(listing: Listing, policy: TurnPolicy) -> Summary:
    """A listing is stored, and a summary is not, because whether a turn still runs depends on the time."""
    return Summary(
        listing.id,
        listing.created_at,
        listing.updated_at,
        listing.blank is True,
        listing.open_turn is not None and not policy.is_over(listing.open_turn),
        listing.title,
        listing.cwd and usual_spelling(listing.cwd),
        listing.parent,
        listing.pinned,
        listing.archived,
        listing.tags,
        listing.meta or {},
        listing.fault is not None and not listing.fault.newer_format,
        listing.tool,
        listing.model,
        listing.message_count,
        listing.relation,
    )
