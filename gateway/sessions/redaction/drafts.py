"""Finding the text in streamed replies, where any number of chunks may each hold a piece of it. No I/O."""

from collections import deque
from typing import get_args

from gateway.sessions.redaction.target import Span, Target
from persistence.schema.events import Chunk, ChunkKind, Event, Retract, TurnEnd, messages_written

_GATHERED_CHARACTERS = 16 * 1024

Cuts = dict[int, list[Span]]  # by the seq of a chunk: the matches that touch it, counted from the start of its text


class _Draft:
    """The end of a draft that has not been searched yet. Offsets count from the start of the draft."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.chunks: deque[tuple[int, int, int]] = deque()  # seq, start and end
        self.start = self.end = 0

    def add(self, seq: int, text: str) -> None:
        self.parts.append(text)
        self.chunks.append((seq, self.end, self.end + len(text)))
        self.end += len(text)

    def search(self, target: Target, cuts: Cuts, *, last: bool) -> None:
        text = "".join(self.parts)
        spans, settled = target.settle(text, last=last)
        for start, end in ((self.start + start, self.start + end) for start, end in spans):
            self._forget_before(start)
            for seq, chunk_start, _ in self.chunks:
                if chunk_start >= end:
                    break
                cuts.setdefault(seq, []).append((start - chunk_start, end - chunk_start))
        self.parts, self.start = [text[settled:]], self.start + settled
        self._forget_before(self.start)

    def _forget_before(self, offset: int) -> None:
        while self.chunks and self.chunks[0][2] <= offset:
            self.chunks.popleft()


class Drafts:
    """Give it a log's events in order, and then call `finish`."""

    def __init__(self, target: Target) -> None:
        self.cuts = Cuts()
        self._target = target
        self._open: dict[tuple[str, ChunkKind], _Draft] = {}

    def add(self, event: Event) -> None:
        data = event.data
        if isinstance(data, Chunk):
            key = data.message_id, data.kind
            draft = self._open.get(key) or self._open.setdefault(key, _Draft())
            draft.add(event.seq, data.text)
            if draft.end - draft.start > _GATHERED_CHARACTERS + 2 * self._target.reach:
                draft.search(self._target, self.cuts, last=False)
        elif isinstance(data, TurnEnd):
            self.finish()
        elif self._open:
            ids = data.message_ids if isinstance(data, Retract) else [message.id for message in messages_written(data)]
            for key in [(id, kind) for id in ids for kind in get_args(ChunkKind) if (id, kind) in self._open]:
                self._open.pop(key).search(self._target, self.cuts, last=True)

    def finish(self) -> None:
        while self._open:
            self._open.popitem()[1].search(self._target, self.cuts, last=True)
