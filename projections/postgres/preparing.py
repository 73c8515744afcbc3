"""Working out which rows must commit with a batch of events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from persistence.frames import PIECE_BYTES
from persistence.names import scope_of_name
from persistence.postgres.commits import IndexRows
from persistence.postgres.log import PostgresLog, Prepared
from persistence.schema.attachments import may_hold_detached
from persistence.schema.events import Chunk, encode
from persistence.schema.header import Header
from persistence.store import NewBatch
from projections.folds import BUILT_IN_KEYS
from projections.folds.history_counts import WholeLog
from projections.folds.origin import ORIGIN
from projections.folds.turn import TURN
from projections.listing import Listing, listing_from_states
from projections.mark_rows import MarkFinder
from projections.postgres.branches import branch_arguments
from projections.postgres.event_rows import EventRows
from projections.postgres.listings import changed_columns
from projections.postgres.rows import RowChanges, mark_arguments
from projections.postgres.usage import usage_arguments
from projections.registry import Registry, States
from projections.usage_rows import UsageChanges

# A writer that loads a session folds about this much of its log at most. A short session has no checkpoint at all.
_EVENTS_BETWEEN_CHECKPOINTS, _BYTES_BETWEEN_CHECKPOINTS = 256, 8 * 1024


class Before(NamedTuple):
    """What is known of a log just before a batch."""

    scope: str
    states: States
    size: int = 0
    listing: Listing | None = None
    last_type: str | None = None  # of its last event
    mark_finder: MarkFinder | None = None  # It is kept from one batch to the next if they may split a commit.

    @classmethod
    def of(cls, log: PostgresLog, states: States, listing: Listing | None) -> "Before":
        seq, type = log.last_type
        return cls(log.scope, states, log.size, listing, type if seq == log.seq else None)


async def prepare(registry: Registry, before: Before, batch: NewBatch, listing: Listing, states: States) -> None:
    """`listing` and `states` are those that the batch leads to."""
    columns = changed_columns(before.scope, before.listing, listing)
    columns |= EventRows(before.last_type).add(batch.events, len(batch.lines)).arguments()
    if _checkpoint_is_due(before, batch, states):
        columns["states"] = encode(registry.save(states))
    if "listing" not in columns and all(type(event.data) is Chunk and not event.op for event in batch.events):
        batch.index_rows = Prepared(IndexRows(**columns), is_slow=False)
        return
    small = len(batch.lines) <= PIECE_BYTES
    rows, others = _rows_of(before, batch) if small else await asyncio.to_thread(_rows_of, before, batch)
    if before.listing is None or before.listing.title != listing.title:
        rows.set_title(listing, ORIGIN.of(states).began_at)
    announce = before.listing is None or _as_listed(before.listing) != _as_listed(listing)
    batch.index_rows = Prepared(IndexRows(announce=announce, **columns, **rows.columns(), **others), rows.replaces)


async def prepare_all(registry: Registry, header: Header, batches: AsyncIterator[NewBatch]) -> AsyncIterator[NewBatch]:
    whole = WholeLog(registry)
    before = Before(scope_of_name(header.name), whole.states, mark_finder=MarkFinder(whole.states))
    batch: NewBatch | None = NewBatch([], b"")  # The store makes the session's row from the first batch.
    while batch:
        if may_hold_detached(batch.lines):  # An application's projections are left to the actor, which reads blobs.
            whole.states = {key: whole.states[key] for key in BUILT_IN_KEYS}
        for event in batch.events:
            whole.apply(event)
        await prepare(registry, before, batch, listing := listing_from_states(header, whole.states), whole.states)
        batch.index_rows = batch.index_rows._replace(rows=batch.index_rows.rows._replace(announce=False))
        before = before._replace(size=before.size + len(batch.lines), listing=listing)
        yield batch
        batch = await anext(batches, None)


def _rows_of(before: Before, batch: NewBatch) -> tuple[RowChanges, dict[str, Any]]:
    others = usage_arguments(UsageChanges(batch.events)) | branch_arguments(batch.events)
    marks = (before.mark_finder or MarkFinder(before.states)).find(batch.events)
    return RowChanges(batch.events), others | {"marks": mark_arguments(marks)}


def _checkpoint_is_due(before: Before, batch: NewBatch, states: States) -> bool:
    if any(event.seq and event.seq % _EVENTS_BETWEEN_CHECKPOINTS == 0 for event in batch.events):
        return True
    # A checkpoint holds the drafts, so saving those often would cost the square of a reply's length.
    has_drafts = (turn := TURN.of(states).open) and turn.drafts
    return not has_drafts and before.size % _BYTES_BETWEEN_CHECKPOINTS + len(batch.lines) >= _BYTES_BETWEEN_CHECKPOINTS


def _as_listed(listing: Listing) -> tuple[Listing, bool]:
    """The listing without what changes at every chunk. `history_seq` stays, because a search goes stale with it."""
    return replace(listing, open_turn=None), listing.open_turn is None
