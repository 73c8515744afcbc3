"""Putting back what lost events did besides writing messages: to the labels, context, annotations, turn and retries."""

from collections.abc import AsyncIterator

from msgspec import UNSET
from msgspec.structs import replace

from gateway.sessions.remembered import RememberedHistory
from persistence.schema.events import ContextReplace, Event, Payload, SessionUpdate, TurnEnd
from projections.folds.labels import LABELS
from projections.listing import Listing
from projections.mark_rows import REPAIRED

_OP_EVENT = "x-repair-op"


class Restorer:
    def __init__(self, cwd: str | None) -> None:
        self._cwd = cwd  # of the header
        self.lost_seqs: list[range] = []
        self._labels = LABELS.initial

    def note(self, event: Event) -> None:
        """Hear of each event that goes into the new log."""
        if isinstance(event.data, SessionUpdate):
            self._labels = LABELS.fold(self._labels, event)

    async def events(self, remembered: RememberedHistory, time: int) -> AsyncIterator[Event]:
        """What makes the new log agree with the index, once it has come as far as the index goes."""

        def event(data: Payload) -> Event:
            return Event(type=data.TYPE, seq=0, time=time, data=data)

        if not any(self.lost_seqs):
            return
        # The listing of a log with a fault does not show whether it was archived, or had an open turn.
        if not remembered.listing.fault:
            if (update := self._update_to(remembered.listing)) != SessionUpdate():
                yield event(update)
            if not remembered.listing.open_turn:
                yield event(TurnEnd("completed"))  # It is left out if no turn is open.
        if self._was_lost(remembered.extent.context_seq):
            yield event(ContextReplace(await remembered.context(), REPAIRED))
        for seqs in filter(None, self.lost_seqs):
            async for data in remembered.annotations(seqs.start - 1, seqs.stop - 1):
                yield replace(event(data), ignorable=True)
        for op in await remembered.ops():
            if isinstance(result := op.get("result"), dict) and self._was_lost(result.get("seq")):
                yield Event(type=_OP_EVENT, seq=0, time=time, data={}, ignorable=True, op=op)

    def _was_lost(self, seq: object) -> bool:
        return isinstance(seq, int) and any(seq in seqs for seqs in self.lost_seqs)

    def _update_to(self, listed: Listing) -> SessionUpdate:
        labels, update = self._labels, SessionUpdate()
        if (labels.title or None) != listed.set_title:
            update.title = listed.set_title
        if (self._cwd if labels.cwd is UNSET else labels.cwd) != listed.cwd:
            update.cwd = listed.cwd
        if (labels.pinned is True, labels.archived is True) != (listed.pinned, listed.archived):
            update.pinned, update.archived = listed.pinned, listed.archived
        if tuple(labels.tags or ()) != listed.tags:
            update.tags = list(listed.tags)
        if listed.large_meta:
            # The index does not hold a large `meta`. If that is lost, an older one must not pass for it.
            if self._was_lost(listed.large_meta.seq) and not labels.large_meta:
                update.meta = {}
        elif labels.large_meta or (labels.meta or None) != listed.meta:
            update.meta = listed.meta or {}
        return update
