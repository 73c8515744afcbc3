"""What a search asks for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from persistence.errors import InvalidParams
from persistence.schema.messages import decode_message
from persistence.schema.shapes import MAX_INT
from persistence.store import Log
from projections.filters import Filters
from projections.search.entries import Entry
from projections.search.parts import NARROW_PARTS, Part, Passage, passages, summary_passages, title_passages
from projections.search.patterns import Pattern

Order = Literal["newest", "relevance"]

_MAX_TOKENS = 1000


@dataclass(frozen=True)
class Query:
    pattern: Pattern
    scope: str
    within: Log | None = None
    filters: Filters = field(default_factory=dict)
    named_parts: Collection[Part] | None = None
    after: int | None = None
    before: int | None = None
    order: Order = "newest"
    group: bool = False
    limit: int = 20
    cursor: str | None = None

    def __post_init__(self) -> None:
        if sum(map(len, self.pattern.terms)) > _MAX_TOKENS:
            raise InvalidParams(f"a query may have at most {_MAX_TOKENS} words - at `$.query`")

    @property
    def parts(self) -> Collection[Part]:
        return self.named_parts or NARROW_PARTS

    @property
    def has_times(self) -> bool:
        return self.after is not None or self.before is not None

    @property
    def earliest(self) -> int:
        """The first time that an entry may have."""
        return -MAX_INT if self.after is None else self.after

    @property
    def latest(self) -> int:
        """The last time that an entry may have."""
        return MAX_INT if self.before is None else self.before - 1

    @property
    def only_messages(self) -> bool:
        """A caller that names no parts expects to find each hit in the history."""
        return not self.named_parts

    def work(self, size: int) -> int:
        """What it costs to look through so many bytes, in bytes looked through for a few terms."""
        return size * (1 + len(self.pattern.terms) // 4)

    def read(self, entry: Entry, body: bytes) -> tuple[str, list[Passage]]:
        """An entry's message id, and those of its passages that are searched. Raises Unsupported."""
        if entry.kind == "title":
            return "", title_passages(body.decode())
        message = decode_message(body)
        found = passages(message) if entry.kind == "message" else summary_passages(message)
        return message.id, [passage for passage in found if passage[0] in self.parts]
