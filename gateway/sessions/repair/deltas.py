"""Making whole a sound delta that keeps messages of a bad stretch."""

from operator import itemgetter

from msgspec.structs import replace

from gateway.sessions.remembered import RememberedHistory
from persistence.schema.deltas import Delta
from persistence.schema.events import Event, HistoryReplace, messages_written
from persistence.schema.gaps import Gap
from persistence.schema.messages import Message


class DeltaMender:
    def __init__(self) -> None:
        self._rescued: dict[int, dict[str, Message]] = {}  # each bad stretch's messages, by the seq before it
        self.unchecked: set[str] = set()  # the ids of those that were read from bad bytes

    def note(self, after_seq: int, event: Event) -> None:
        """Hear of an event that was put in place of the bad stretch that follows this seq."""
        self._rescued.setdefault(after_seq, {}).update((one.id, one) for one in messages_written(event.data))

    async def mend(self, event: Event, remembered: RememberedHistory | None) -> list[Event]:
        """The event, and then a gap unless it is exact. A replacement clears the gaps before it."""
        data = event.data
        if not (isinstance(data, Delta) and data.holes):
            return [event]
        if remembered and remembered.extent.seq >= event.seq:
            return [_with_messages(event, await remembered.history(event.seq))]
        # Nothing tells which of a stretch's messages were kept, so all of them go where the first hole for it is.
        first_holes = {self._stretch_of(seq): index for index, seq in reversed(data.holes)}
        messages, sound, added = list(data.messages), {one.id for one in data.messages}, set[str]()
        for stretch, index in sorted(first_holes.items(), key=itemgetter(1, 0), reverse=True):
            rescued = self._rescued.get(stretch, {})
            messages[index:index] = [one for id, one in rescued.items() if id not in sound and id not in added]
            added |= rescued.keys() - sound
        doubtful = added if len(added) > len(data.holes) else added & self.unchecked  # Some had been removed.
        gap = Gap(max(0, len(data.holes) - len(added)), len(doubtful))
        return [_with_messages(event, messages), *([] if gap == Gap(0) else [gap.event(event.time)])]

    def _stretch_of(self, seq: int) -> int:
        return max((after_seq for after_seq in self._rescued if after_seq < seq), default=-2)


def _with_messages(event: Event, messages: list[Message]) -> Event:
    return replace(event, data=HistoryReplace(messages, event.data.reason, event.data.source_sequences))
