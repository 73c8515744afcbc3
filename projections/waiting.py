"""Finding the sessions whose prompts nobody has taken, without looking at any other session."""

import heapq
from collections.abc import Awaitable, Callable

from persistence.store import Log
from projections.listing import Listing
from projections.watchers import Watchers

# Given a count, this returns that many of them, least recently prompted first.
FindWaiting = Callable[[int], Awaitable[list[tuple[Log, Listing]]]]


class WaitingInMemory:
    """For a data folder, whose watchers hear of every open turn, also of those that were open at the start."""

    def __init__(self, watchers: Watchers) -> None:
        self._listings: dict[Log, Listing] = {}
        watchers.of_all.append(self._on_change)

    async def oldest(self, count: int) -> list[tuple[Log, Listing]]:
        return heapq.nsmallest(count, self._listings.items(), key=lambda waiting: waiting[1].updated_at)

    def _on_change(self, log: Log, listing: Listing) -> None:
        if listing.is_waiting and not log.gone:
            self._listings[log] = listing
        else:
            self._listings.pop(log, None)
