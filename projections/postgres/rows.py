"""Turning events and their listing into arguments for the SQL function `store_commit`. No I/O."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from persistence.names import hash_of
from persistence.schema.deltas import Source
from persistence.schema.events import Event, encode
from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT, Object
from projections.filters import FACETED, facet_name, facets_of
from projections.history_rows import OPS_KEPT, write_rows
from projections.listing import Listing
from projections.postgres.search.texts import EntryText, texts_of
from projections.search.entries import time_of
from projections.search.parts import may_be_summaries, passages, summary_passages, title_passages
from projections.workspaces import windows_workspace

_FROM_COLUMNS = "cwd", "no_cwd", "tag", "pinned", "top_level", "subagents"  # The SQL function `facets_of` makes these.
_WITHOUT_A_COLUMN = [filter for filter in FACETED if filter.name not in _FROM_COLUMNS]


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


class RowChanges:
    """Implements RowWriter, by listing what the database is to do."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.changes: list[RowChange] = []
        self.entry_texts: list[EntryText | None] = []  # one for each change
        for event in events:
            write_rows(event, self)

    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        body = encode(message)
        tokens, text = texts_of(passages(message), time_of(message, time), in_history=True)
        self._add(RowChange("put", seq, time, place, message.id.encode(), len(body), body, tokens), text)

    def retract(self, message_id: str, seq: int) -> None:
        self._add(RowChange("remove", seq, message_id=message_id.encode()))

    def replace_all(self, seq: int, kept: Mapping[str, Source], first_place: int) -> None:
        # The SQL type has no field for a list, and cannot get one while replicas of an earlier release use it.
        places = ",".join(str(source.place) for source in kept.values())
        self._add(RowChange("remove all", seq, place=first_place, tokens=places or None))

    def set_context(self, seq: int, time: int, messages: list[Message]) -> None:
        self._add(RowChange("set context", seq))
        summaries = {message.id for message in may_be_summaries(messages)}
        for place, message in enumerate(messages):
            body, found = encode(message), summary_passages(message) if message.id in summaries else []
            _, text = texts_of(found, time_of(message, time), in_history=False)
            self._add(RowChange("add context", seq, time, place, message.id.encode(), len(body), body), text)

    def keep_op(self, op: Object, seq: int) -> None:
        self._add(RowChange("op", seq, size=OPS_KEPT, body=encode(op)))

    def set_title(self, listing: Listing, began_at: int | None) -> None:
        """A title counts as written just before the session's first event."""
        title, time = listing.title or "", listing.created_at if began_at is None else began_at
        _, text = texts_of(title_passages(title), listing.created_at, in_history=False)
        body = title.encode()
        self._add(RowChange("title", -1, max(time - 1, -MAX_INT), size=len(body), body=body), text)

    def _add(self, change: RowChange, text: EntryText | None = None) -> None:
        self.changes.append(change)
        self.entry_texts.append(text)


def columns_outside_listed(listing: Listing) -> dict[str, Any]:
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
