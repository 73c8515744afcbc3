"""Turning events and their listing into arguments for the SQL function `append`. No I/O."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from persistence.names import hash_of
from persistence.schema.deltas import Source
from persistence.schema.events import Event, encode
from persistence.schema.messages import Message, texts
from persistence.schema.shapes import Object
from projections.filters import FACETED, facets_of
from projections.history_rows import OPS_KEPT, write_rows
from projections.listing import Listing
from projections.postgres.queries import facet_name
from projections.tokens import index_text, spaced_tokens
from projections.workspaces import windows_workspace

_WITHOUT_A_COLUMN = [filter for filter in FACETED if filter.name not in ("cwd", "tag", "pinned", "top_level")]


class RowChange(NamedTuple):
    """The SQL type `row_change`."""

    kind: str
    seq: int
    time: int = 0
    place: int = 0
    message_id: bytes = b""
    size: int = 0
    body: bytes = b""
    tokens: str | None = None


class RowChanges(list[RowChange]):
    """Implements RowWriter, by listing what the database is to do."""

    def __init__(self, events: list[Event]) -> None:
        for event in events:
            write_rows(event, self)

    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        body, tokens = encode(message), spaced_tokens(index_text(texts(message.content)))
        self.append(RowChange("put", seq, time, place, message.id.encode(), len(body), body, tokens))

    def retract(self, message_id: str, seq: int) -> None:
        self.append(RowChange("remove", seq, message_id=message_id.encode()))

    def replace_all(self, seq: int, kept: Mapping[str, Source], first_place: int) -> None:
        # The SQL type has no field for a list, and cannot get one while replicas of an earlier release use it.
        places = ",".join(str(source.place) for source in kept.values())
        self.append(RowChange("remove all", seq, place=first_place, tokens=places or None))

    def set_context(self, seq: int, time: int, messages: list[Message]) -> None:
        self.append(RowChange("set context", seq))
        for place, message in enumerate(messages):
            self.append(RowChange("add context", seq, 0, place, message.id.encode(), body=encode(message)))

    def keep_op(self, op: Object, seq: int) -> None:
        self.append(RowChange("op", seq, size=OPS_KEPT, body=encode(op)))


def later_columns(listing: Listing) -> dict[str, Any]:
    """The columns that the SQL type `listed` lacks, and replicas of an earlier release do not write."""
    workspace = windows_workspace(listing.cwd or "")
    return {
        "subagent": listing.relation == "subagent",
        "windows_workspace": workspace and hash_of(workspace),
        "more_facets": sorted(facet_name(*facet) for facet in facets_of(listing, _WITHOUT_A_COLUMN)),
    }


def list_columns(listing: Listing) -> tuple[object, ...]:
    """The SQL type `listed`: the listing, and the parts of it that queries filter and sort by."""
    cwd = None if listing.cwd is None else hash_of(listing.cwd)
    runner = hash_of(listing.open_turn.runner) if listing.open_turn and listing.open_turn.runner else None
    flags = listing.blank is True, listing.archived, listing.pinned
    return encode(listing), listing.order[0], *flags, cwd, [hash_of(tag) for tag in listing.tags], runner
