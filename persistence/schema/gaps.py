"""A repair's mark of what it could not save. It is stored as an application's event, which every release can read."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec import UNSET, UnsetType

from persistence.schema.events import Event
from persistence.schema.shapes import MAX_INT, Natural, Shape

GAP_EVENT = "x-repair-gap"


class Gap(Shape):
    """About `messages` were lost here, or an unknown number if null. The next `unchecked` may hold wrong text.

    If it is `repairable`, the log was cut short here, and `session.repair` can bring the messages back.
    """

    messages: Natural | None
    unchecked: Natural = 0
    repairable: bool | UnsetType = UNSET

    def event(self, time: int) -> Event:
        data = msgspec.to_builtins(Gap(self.messages, self.unchecked))
        return Event(type=GAP_EVENT, seq=0, time=time, data=data, ignorable=True)


def total(counts: Iterable[int | None]) -> int | None:
    """The sum of numbers of lost messages, which is unknown if any of them is."""
    listed = list(counts)
    return None if None in listed else min(sum(filter(None, listed)), MAX_INT)


def joined(gaps: Sequence[Gap]) -> Gap:
    repairable = any(gap.repairable for gap in gaps) or UNSET
    return Gap(total(gap.messages for gap in gaps), total(gap.unchecked for gap in gaps) or 0, repairable)
