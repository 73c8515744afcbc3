"""A session in the order in which people read it, for the Markdown and HTML exports: each result with its call."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from msgspec import UnsetType

from gateway.formats.captions import message_caption
from gateway.formats.parts import Part, Step, parts_of
from gateway.sessions.snapshot import Snapshot
from persistence.schema.attachments import digests_in
from persistence.schema.gaps import Gap
from persistence.schema.messages import ToolResult, decode_message
from projections.history import Item
from projections.marks import Mark

# A call holds back the messages after it until its result comes. Beyond these, the result stays where it was stored.
_MOST_HELD, _MOST_HELD_BYTES = 500, 8 * 2**20
_BATCH = 100


@dataclass
class Entry:
    """A message. It has no caption if all that it held has moved to the calls."""

    role: str
    caption: list[str]
    digests: list[str]  # of the uploads that it links to or mentions
    gap_before: Gap | UnsetType
    marks: list[Mark]  # what happened right after it
    size: int
    parts: list[Part] = field(default_factory=list)
    unanswered: dict[str, deque[Step]] = field(default_factory=dict)  # by call id


async def read_entries(snapshot: Snapshot) -> AsyncIterator[list[Entry]]:
    """A few at a time, oldest first."""
    pairing = _Pairing()
    async for items in snapshot.items(marks=True):
        for start in range(0, len(items), _BATCH):
            yield await asyncio.to_thread(pairing.add_all, items[start : start + _BATCH])
    yield pairing.release_all()


class _Pairing:
    def __init__(self) -> None:
        self._held = deque[Entry]()
        self._held_bytes = 0
        self._callers: dict[str, Entry] = {}  # The latest for each call id, as some servers use the same ones again.

    def add_all(self, items: list[Item]) -> list[Entry]:
        """Returns the entries that no longer wait for a result."""
        return [entry for item in items for entry in self._add(item)]

    def _add(self, item: Item) -> Iterator[Entry]:
        if item.gap_before:  # No result moves across it, as its own call may be among what was lost.
            yield from self.release_all()
        self._held.append(entry := self._entry(item))
        self._held_bytes += entry.size
        while self._held and (self._is_full() or not self._held[0].unanswered):
            yield self._release()

    def release_all(self) -> list[Entry]:
        return [self._release() for _ in range(len(self._held))]

    def _entry(self, item: Item) -> Entry:
        message = decode_message(stored := bytes(item.message))
        caption, digests = list(message_caption(message)), sorted(digests_in(stored))
        entry = Entry(message.role, caption, digests, item.gap_before, item.marks or [], len(stored))
        parts = list(parts_of(message.content, message.role))
        for part in parts:
            if isinstance(part, Step) and part.call:
                entry.unanswered.setdefault(part.call.id, deque()).append(part)
                self._callers[part.call.id] = entry
            elif isinstance(part, Step) and part.result and self._answer(part.result):
                continue
            entry.parts.append(part)
        if parts and not entry.parts:
            entry.caption = []
        return entry

    def _answer(self, result: ToolResult) -> bool:
        """Give a result to its call, if that is still held."""
        if not (caller := self._callers.get(result.call_id)):
            return False
        steps = caller.unanswered[result.call_id]
        steps.popleft().result = result
        if not steps:
            del caller.unanswered[result.call_id], self._callers[result.call_id]
        return True

    def _release(self) -> Entry:
        entry = self._held.popleft()
        self._held_bytes -= entry.size
        for call_id in entry.unanswered:
            if self._callers.get(call_id) is entry:
                del self._callers[call_id]
        return entry

    def _is_full(self) -> bool:
        return len(self._held) > _MOST_HELD or self._held_bytes > _MOST_HELD_BYTES
