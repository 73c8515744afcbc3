"""Packing a log's commits into few frames. No I/O.

Each commit is compressed on its own when it is written, so a reply that is streamed takes many times its text.
"""

from typing import NamedTuple

from persistence.frames import FRAME_BYTES, PIECE_BYTES, make_frame
from persistence.schema.deltas import weight_of_deltas
from persistence.schema.events import AssistantMessage, Chunk, Event
from persistence.schema.header import Header
from persistence.schema.lines import encode_joined, encode_stored, joined_size

FEWEST_LOOSE_FRAMES = 32  # Packing fewer would hardly free a block of the disk.
_MOST_EVENTS = 16_384  # in a frame, all of which are decoded to read any of them


class Packed(NamedTuple):
    last_seq: int
    text_size: int
    frame: bytes


class FramePacker:
    """Give it each commit in order, as `decode_lines` gave its events."""

    def __init__(self, header: Header) -> None:
        # Nobody asked for a compaction, so it must not be what keeps an earlier release from reading an old log.
        self._joins_chunks = header.version > 1
        self._events: list[Event] = []
        self._size = 0

    def add(self, commit: list[Event]) -> list[Packed]:
        """The frame that is finished by this commit's not fitting into it, if there is one."""
        previous = self._events[-1] if self._events else None
        size = joined_size(commit, previous) if self._joins_chunks else len(encode_stored(commit))
        size += weight_of_deltas(commit)
        finished = [] if self._has_room(commit, size) else self.finish()
        self._events += commit
        self._size += size
        return finished

    def finish(self) -> list[Packed]:
        events, self._events, self._size = self._events, [], 0
        if not events:
            return []
        text = (encode_joined if self._joins_chunks else encode_stored)(events)
        return [Packed(events[-1].seq, len(text), make_frame(text, compact=True))]

    def _has_room(self, commit: list[Event], size: int) -> bool:
        """A reply's message repeats the text of its chunks, which takes next to no room if they share a frame."""
        if len(self._events) + len(commit) > _MOST_EVENTS:
            return False
        last = self._events[-1].data if self._events else None
        in_reply = isinstance(last, Chunk) and any(_is_of_reply(event.data, last.message_id) for event in commit)
        if in_reply and self._joins_chunks:
            return self._size <= PIECE_BYTES and size <= 2 * PIECE_BYTES
        return self._size + size <= FRAME_BYTES


def _is_of_reply(data: object, message_id: str) -> bool:
    if isinstance(data, AssistantMessage):
        return data.message.id == message_id
    return isinstance(data, Chunk) and data.message_id == message_id
