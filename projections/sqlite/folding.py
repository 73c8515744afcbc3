"""Bringing a session's saved states forward, as the cache's writer reads its log."""

from persistence.store import Batch, Position
from projections.folds import BUILT_IN, BUILT_IN_KEYS
from projections.folds.history_counts import fold_event
from projections.packing import Corrupt
from projections.registry import Saved, States
from projections.sqlite.jobs import Job

_HELD_BYTES = 2**20


class Folding:
    """A job may bring the states at its log's end. Its events are then folded only if the reading stops elsewhere."""

    def __init__(self, job: Job, saved: Saved) -> None:
        self._job, self.states = job, BUILT_IN.restore(saved)
        if self.states.keys() != BUILT_IN_KEYS:
            raise Corrupt(f"the saved state of {job.name} is unreadable")
        self._held: list[tuple[Batch, list[int]]] = []
        self._room = _HELD_BYTES if job.built_in_states else 0

    def add(self, batch: Batch, ended: list[int]) -> None:
        """`ended` has a number for each event, as `fold_event` takes it."""
        self._held.append((batch, ended))
        self._room -= batch.text_size
        if self._room < 0:
            self._fold_held()

    def states_at(self, position: Position) -> States:
        """`position` is where the batches end. Its CRC shows whether they are the very ones that the writer folded."""
        if position == self._job.end and (given := BUILT_IN.restore(self._job.built_in_states)).keys() == BUILT_IN_KEYS:
            return given
        self._fold_held()
        return self.states

    def _fold_held(self) -> None:
        for batch, ended in self._held:
            for event, count in zip(batch.events, ended, strict=True):
                fold_event(BUILT_IN, self.states, event, count)
        self._held.clear()
