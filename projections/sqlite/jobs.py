"""What the indexer asks of the cache's writer, and what it hears back."""

from collections.abc import Sequence

import msgspec

from persistence.errors import SessionError, StorageError
from persistence.store import Log, Position
from projections.listing import Listing
from projections.registry import Saved


class Compaction(msgspec.Struct, array_like=True):
    """Rows that reach the log's `old_end` hold all that the compacted file does, as far as its last waypoint."""

    old_end: Position
    waypoints: Sequence[Position]


class Job(msgspec.Struct, array_like=True):
    """Bring one session's rows up to its log."""

    name: str
    size: int | None  # bytes of the log that are synced; None to drop the session's rows
    end: Position | None = None  # where the log ends, if that is known
    trusted: bool = False  # The rows are already known to be of this log.
    custom_states: Saved = {}  # states at `end` of units that only the gateway's process has
    recheck: bool = False  # The log may have decayed with no change to its stamp.
    compaction: Compaction | None = None
    built_in_states: Saved = {}  # states at `end`, if the session's writer has folded them already


class Outcome(msgspec.Struct, array_like=True):
    position: Position | None = None  # None: the log could not be opened, for the reason in `failure`
    listing: Listing | None = None  # given once the job is done
    failure: str | None = None
    missing: bool = False

    def error(self, log: Log) -> SessionError:
        return log.gone_error() if self.missing else StorageError(f"the log could not be read: {self.failure}")


class Report(msgspec.Struct):
    """One transaction: outcomes for as many of the jobs as its time allowed, or why it was rolled back."""

    epoch: str = ""
    outcomes: list[Outcome] = []
    failure: str | None = None
    corrupt: bool = False
    commits: int = 0  # how many the database has made, with this one
    unswept: bool = False  # Dropped rows or search entries are left, for later transactions to remove.
