"""A repair's mark of what it could not save. It is stored as an application's event, which every release can read."""

from collections.abc import Iterable, Sequence

import msgspec

from persistence.schema.events import Event
from persistence.schema.shapes import MAX_INT, Natural, Shape

GAP_EVENT = "x-repair-gap"


class Gap(Shape):
    """About `messages` were lost here, or an unknown number if null. The next `unchecked` may hold wrong text."""

    messages: Natural | None
    unchecked: Natural = 0

    def event(self, time: int) -> Event:
        return Event(type=GAP_EVENT, seq=0, time=time, data=msgspec.to_builtins(self), ignorable=True)


def total(counts: Iterable[int | None]) -> int | None:
    """The sum of numbers of lost messages, which is unknown if any of them is."""
    listed = list(counts)
    return None if None in listed else min(sum(filter(None, listed)), MAX_INT)


def joined(gaps: Sequence[Gap]) -> Gap:
    return Gap(total(gap.messages for gap in gaps), total(gap.unchecked for gap in gaps) or 0)
