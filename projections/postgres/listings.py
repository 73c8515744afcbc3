"""A listing as columns of the table `sessions`. No I/O."""

import hashlib
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from persistence.names import hash_of
from persistence.schema.events import encode
from projections.filters import CWD, TOP_LEVEL, Facet, facet_name, facets_of
from projections.listing import Listing, decode_listing


def listing_in(row: Mapping[str, Any]) -> Listing:
    """A chunk stores only its time, in the column `active_at`, and leaves the listing as it was."""
    listing = decode_listing(row["listing"])
    if listing.open_turn is None or row["active_at"] is None:
        return listing
    return _active_at(listing, row["active_at"])


def changed_columns(scope: str, stored: Listing | None, listing: Listing) -> dict[str, Any]:
    """The fields of IndexRows that turn one listing into another. With no stored one, that is all of them."""
    turn = listing.open_turn
    columns: dict[str, Any] = {"active_at": turn.active_at if turn else None}
    # Values that are equal in Python, such as 1 and 1.0, differ as JSON.
    if stored and stored.meta is not listing.meta:
        stored = None
    if stored and turn and stored.open_turn and _active_at(stored, turn.active_at) == listing:
        return columns
    runner = hash_of(turn.runner) if turn and turn.runner else None
    columns |= {"listing": encode(listing), "age": listing.order[0], "runner": runner}
    if stored is None or _without_activity(stored) != _without_activity(listing):
        columns |= {"blank": listing.blank is True, "archived": listing.archived, "pinned": listing.pinned}
        columns |= facet_columns(scope, listing)
    return columns


def facet_columns(scope: str, listing: Listing) -> dict[str, Any]:
    keys = {facet: facet_key(scope, facet) for facet in facets_of(listing) if has_rows(facet)}
    workspace = next((key for (filter, _), key in keys.items() if filter is CWD), None)
    return {"facets": sorted(set(keys.values())), "workspace": workspace, "subagent": listing.relation == "subagent"}


def has_rows(facet: Facet) -> bool:
    """Nearly every session is at the top level, so the index of the whole list tells those apart instead."""
    return facet[0] is not TOP_LEVEL


def facet_key(scope: str, facet: Facet) -> int:
    """The owner is part of the key, so that one owner's list never walks past another's sessions."""
    return int.from_bytes(hashlib.sha256((scope + facet_name(*facet)).encode()).digest()[:8], signed=True)


def _active_at(listing: Listing, time: int) -> Listing:
    assert listing.open_turn
    return replace(listing, open_turn=replace(listing.open_turn, active_at=time))


def _without_activity(listing: Listing) -> Listing:
    """No facet depends on these fields, and most commits change no other."""
    return replace(listing, updated_at=0, open_turn=None, history_seq=-1, message_count=None)
