"""Deciding when an open turn has been abandoned."""

import secrets
from collections.abc import Callable
from time import monotonic

from persistence.schema.shapes import now_ms
from projections.listing import WAITING, TurnActivity
from projections.workers import Workers

GATEWAY_RUNNER = "sessiongate:"  # A turn that a gateway answers itself has a runner that begins with this.
_FUTURE_TIMES_KEPT = 4096
_LONGEST_QUEUE_SECONDS = 3600


def new_runner_id() -> str:
    return GATEWAY_RUNNER + secrets.token_hex(8)


class TurnPolicy:
    def __init__(self, timeout_ms: int, runner_id: str, has_died: Callable[[str], bool], workers: Workers) -> None:
        """`runner_id` names this process, and `has_died` says whether another runner is known to have stopped."""
        self.timeout_ms, self.runner_id, self._has_died, self.workers = timeout_ms, runner_id, has_died, workers
        self._first_seen: dict[int, int] = {}  # for each time in the future, when we first saw it

    def is_orphaned(self, turn: TurnActivity) -> bool:
        return turn.runner is not None and self._has_died(turn.runner)

    def is_over(self, turn: TurnActivity) -> bool:
        if turn.needs_approval:
            return self.is_orphaned(turn)
        active_at, now = turn.active_at, now_ms()
        if active_at > now:  # The clock has stepped back, so the silence is counted from when that was noticed.
            if len(self._first_seen) > _FUTURE_TIMES_KEPT:  # A replica with a fast clock would add to it without end.
                del self._first_seen[next(iter(self._first_seen))]
            self._first_seen[active_at] = min(now, self._first_seen.get(active_at, now))
            active_at = self._first_seen[active_at]
        timed_out = now - active_at >= (turn.timeout_ms or self.timeout_ms)
        return (timed_out or self.is_orphaned(turn)) and not self._is_queued(turn)

    def _is_queued(self, turn: TurnActivity) -> bool:
        """Where there are workers, a prompt that nobody has taken is in their queue, and has not been abandoned."""
        if turn.runner != WAITING or turn.timeout_ms is not None:
            return False
        return max((now_ms() - turn.active_at) / 1000, monotonic() - self.workers.seen_at) < _LONGEST_QUEUE_SECONDS
