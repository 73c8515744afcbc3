"""What an index is asked about token usage, and what it answers."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from projections.listing import Listing

# Each time zone's days, and each price's hours, begin on a quarter of an hour.
PERIOD_MS = 15 * 60 * 1000


class UsageQuery(NamedTuple):
    scope: str
    after: int
    before: int
    tiers: Sequence[int]  # ascending sizes of input, above each of which a request may have another price
    within: str | None  # a session's name: sum only that one and those that share a reply with it, which may be earlier


class UsageSums(NamedTuple):
    """An owner's usage, with each reply counted once, in the earliest session that has it.

    A row sums the replies that agree in its first four values: the index of their session in `sessions`, the model, the
    period, and how many of the tiers their input exceeds. Then come the number of replies, and the fields of `Tokens`.
    """

    sessions: Sequence[Listing] = ()
    rows: Sequence[Any] = ()
    pending: int = 0


def earliest_first(sessions: Iterable[tuple[int, Listing]]) -> tuple[list[int], list[Listing]]:
    """Sorts sids and their listings. Some tools give a fork the creation time of its source."""
    ordered = sorted(sessions, key=lambda one: (one[1].created_at, one[1].parent is not None, one[1].id))
    return [sid for sid, _ in ordered], [listing for _, listing in ordered]
