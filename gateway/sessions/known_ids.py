"""Which message ids are in a history, as far as an actor needs to know."""

from __future__ import annotations

from collections.abc import Iterable

from persistence.schema.events import Event, Retract, WholeHistory, messages_written


class KnownIds:
    """Recent changes to the set of ids, over what lies beneath: another layer, or the index.

    A decision works on a layer of its own, which is merged into the one beneath only if it is accepted.
    """

    __slots__ = ("below", "cleared", "marks")

    def __init__(self, below: KnownIds | None = None, cleared: int | None = None) -> None:
        self.below = below
        self.cleared = cleared  # seq at which the history was emptied: nothing beneath counts
        self.marks: dict[str, tuple[bool, int]] = {}  # id -> is it in the history, and since which seq

    def holds(self, message_id: str) -> bool:
        """An id that only the index could know of must have been looked up and noted first."""
        if mark := self.marks.get(message_id):
            return mark[0]
        return self.cleared is None and self.below is not None and self.below.holds(message_id)

    def unknown(self, message_ids: Iterable[str]) -> list[str]:
        return [id for id in message_ids if id not in self.marks] if self.cleared is None else []

    def apply(self, event: Event) -> None:
        data = event.data
        if isinstance(data, WholeHistory):
            self.marks, self.cleared = {}, event.seq
        elif isinstance(data, Retract):
            self.marks.update(dict.fromkeys(data.message_ids, (False, event.seq)))
        for message in messages_written(data):
            self.marks[message.id] = True, event.seq

    def merge_into(self, below: KnownIds) -> None:
        if self.cleared is None:
            below.marks.update(self.marks)
        else:
            below.marks, below.cleared = self.marks, self.cleared

    def forget_through(self, seq: int) -> bool:
        """Forget what the index now holds. False if the index has not yet reached the last clearing of the history."""
        if self.cleared is not None and self.cleared > seq:
            return False
        self.marks, self.cleared = {id: mark for id, mark in self.marks.items() if mark[1] > seq}, None
        return True
