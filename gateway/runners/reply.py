"""A reply as it arrives."""

from collections.abc import Callable, Iterable

from gateway.runners.well_formed import well_formed
from persistence.schema.events import Chunk, ChunkKind
from persistence.schema.messages import Block, Reasoning, Text, new_id
from persistence.schema.shapes import Object
from projections.folds.turn import Draft


class Reply:
    def __init__(self, on_text: Callable[[], object] = lambda: None) -> None:
        self.id = new_id()
        self.usage: Object | None = None
        self.finish_reason: str | None = None
        self._on_text = on_text
        self._texts: dict[ChunkKind, str] = {}
        self._halves: dict[ChunkKind, str] = {}  # A server may send the halves of a surrogate pair apart.

    @property
    def is_empty(self) -> bool:
        return not self._texts

    def add(self, kind: ChunkKind, text: object) -> None:
        if text and isinstance(text, str):
            text = self._halves.get(kind, "") + text
            cut = len(text) - ("\ud800" <= text[-1] <= "\udbff")
            self._texts[kind], self._halves[kind] = self._texts.get(kind, "") + well_formed(text[:cut]), text[cut:]
            self._on_text()

    def chunks_after(self, drafts: Iterable[Draft], *, last: bool = False) -> list[Chunk]:
        """The text that the stored drafts lack. Unless `last`, half of a surrogate pair is kept for later."""
        stored = {draft.kind: sum(map(len, draft.parts)) for draft in drafts if draft.message_id == self.id}
        texts = self._whole_texts() if last else self._texts
        return [Chunk(self.id, kind, rest) for kind, text in texts.items() if (rest := text[stored.get(kind, 0) :])]

    def blocks(self) -> list[Block]:
        """All that has arrived."""
        return [(Text if kind == "text" else Reasoning)(text) for kind, text in self._whole_texts().items()]

    def _whole_texts(self) -> dict[ChunkKind, str]:
        return {kind: text + well_formed(self._halves[kind]) for kind, text in self._texts.items()}
