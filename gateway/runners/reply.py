"""A model's reply as it arrives."""

import asyncio

from persistence.schema.events import Chunk, ChunkKind
from persistence.schema.messages import Block, Reasoning, Text, new_id
from persistence.schema.shapes import Object


class ModelFailure(Exception):
    """The model gave no complete reply. The message says why, and is shown to the user."""


class Reply:
    def __init__(self) -> None:
        self.id = new_id()
        self.usage: Object | None = None
        self.finish_reason: str | None = None
        self.arrived = asyncio.Event()
        self._parts: dict[ChunkKind, list[str]] = {}
        self._unsent: dict[ChunkKind, str] = {}

    def add(self, kind: ChunkKind, text: object) -> None:
        if text and isinstance(text, str):
            self._unsent[kind] = self._unsent.get(kind, "") + text
            self.arrived.set()

    def take(self, *, last: bool = False) -> list[Chunk]:
        """The text that has arrived since the last call. Unless `last`, half of a surrogate pair is kept for later."""
        chunks = []
        for kind, text in self._unsent.items():
            cut = len(text) - (not last and "\ud800" <= text[-1:] <= "\udbff")
            self._unsent[kind] = text[cut:]
            if whole := well_formed(text[:cut]):
                self._parts.setdefault(kind, []).append(whole)
                chunks.append(Chunk(self.id, kind, whole))
        self.arrived.clear()
        return chunks

    def blocks(self) -> list[Block]:
        """All that has arrived."""
        kinds = {kind: "".join(self._parts.get(kind, ())) + well_formed(rest) for kind, rest in self._unsent.items()}
        return [(Text if kind == "text" else Reasoning)(text) for kind, text in kinds.items()]


def well_formed(text: str) -> str:
    """Joins surrogate pairs, and turns a lone surrogate into U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
