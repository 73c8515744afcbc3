"""The memory budget that all connections share.

What waits for a client, such as half a request or an unread reply, is kept in a spool, and so holds next to no memory.
What the gateway is working on is in memory, and takes a slot in a lane. No slot is held while waiting for a
client, except by an export on a full disk. Work of different sizes has different lanes, so that small work never waits
behind large work.
"""

from pathlib import Path
from weakref import WeakSet

from persistence.lanes import Lane
from persistence.spool import Spools
from persistence.store import Log

_MIB = 2**20
_SMALL_REQUESTS_BYTES = 64 * _MIB
_SMALL_REQUESTS_BYTES_PER_OWNER = 16 * _MIB


class Budget:
    def __init__(self, spool_folder: Path | None) -> None:
        self.spools = Spools(spool_folder)
        # The cost of the requests that are in progress on WebSockets, and are too small for a lane.
        self._small_requests = 0
        self._small_requests_of: dict[str, int] = {}
        # Each of these lanes is for requests that cost up to so many bytes.
        self._requests = {
            _MIB // 2: Lane(48, per_owner=32, per_key=24),
            2 * _MIB: Lane(12, per_owner=8, per_key=6),
            8 * _MIB: Lane(4, per_owner=3, per_key=2),
            16 * _MIB: Lane(2, per_owner=1),
        }
        self._largest_requests = Lane(1, per_owner=1)
        self.pages_being_read = 0  # While they are few, short ones skip their lane.
        self.short_reads = Lane(16, per_owner=4)
        self.large_pages = Lane(4, per_owner=2)
        self.contexts = Lane(4, per_owner=2, per_key=1)
        self.long_reads = Lane(2, per_owner=1, rest=self.spools.rest)
        self.long_contexts: WeakSet[Log] = WeakSet()  # The logs whose context was long when it was last read.
        # How much these will hold is not known until they have read it, and one event can be 64 MiB.
        self.log_reads = Lane(6, per_owner=2, per_key=1, rest=self.spools.rest)
        self.exports = Lane(4, per_owner=2, per_key=1)
        self.redactions = Lane(4, per_owner=1)
        self.usage_reports = Lane(2, per_owner=1)
        # An open is mostly small, but holds whole drafts. It waits for its session's writes, so it has many slots.
        self.opens = Lane(256, per_owner=64, per_key=2, rest=self.spools.rest)

    def count_small_request(self, scope: str, cost: int) -> None:
        """A negative cost takes it back."""
        self._small_requests += cost
        if left := self._small_requests_of.pop(scope, 0) + cost:
            self._small_requests_of[scope] = left

    def is_crowded(self, scope: str) -> bool:
        """While it is, each of the owner's WebSockets may have only a few requests in progress."""
        own = self._small_requests_of.get(scope, 0)
        return own > _SMALL_REQUESTS_BYTES_PER_OWNER or self._small_requests > _SMALL_REQUESTS_BYTES

    def lane_for_request(self, cost: int) -> Lane:
        return next((lane for most, lane in self._requests.items() if cost <= most), self._largest_requests)
