"""Search over current messages: the query, and how matches become a page of hits."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from persistence.errors import InvalidParams
from persistence.schema.messages import Message, texts
from persistence.schema.shapes import Natural, Shape, Time
from projections.catalog import Entry
from projections.listing import Listing
from projections.paging import fitting, make_cursor, read_cursor
from projections.snippets import snippet
from projections.tokens import Phrase, parse_query

_MAX_TOKENS = 1000
_READ_BYTES = 16 * 2**20  # of messages read for one page's snippets
_INLINE_BYTES = 64 * 1024

_Cursor = tuple[Literal["search"], Time, Natural]
_decode_message = msgspec.json.Decoder(Message).decode


class Hit(Shape):
    session_id: str
    message_id: str
    title: str | None
    snippet: str
    matches: list[tuple[int, int]]


class Hits(Shape):
    items: list[Hit]
    next_cursor: str | None
    pending: int


class Match(NamedTuple):
    key: tuple[int, int]  # falls from each match to the next
    listing: Listing | None  # None if the match is not to be shown
    row: int
    size: int


@dataclass(frozen=True)
class Query:
    phrases: list[Phrase]
    scope: str
    within: Entry | None
    cwd: str | None
    limit: int
    before: tuple[int, int] | None

    @classmethod
    def parse(
        cls, text: str, scope: str, within: Entry | None, cwd: str | None, limit: int, cursor: str | None
    ) -> "Query":
        phrases = parse_query(text)
        if sum(map(len, phrases)) > _MAX_TOKENS:
            raise InvalidParams(f"a query may have at most {_MAX_TOKENS} words - at `$.query`")
        return cls(phrases, scope, within, cwd, limit, None if cursor is None else read_cursor(cursor, _Cursor)[1:])

    @property
    def cursor(self) -> str | None:
        return self.before and make_cursor("search", *self.before)

    async def page(self, found: list[Match], bodies: Callable[[Sequence[int]], Awaitable[list[bytes]]]) -> Hits:
        """`found` is one more than the limit, if there are that many."""
        taken = found[: fitting((match.size for match in found), self.limit, _READ_BYTES)]
        hits = []
        for match, body in zip(taken, await bodies([match.row for match in taken]), strict=True):
            if match.listing and len(body) < _INLINE_BYTES:
                hits.append(self._hit(match.listing, body))
            elif match.listing:
                hits.append(await asyncio.to_thread(self._hit, match.listing, body))
        return Hits(hits, make_cursor("search", *taken[-1].key) if len(found) > len(taken) else None, 0)

    def _hit(self, listing: Listing, body: bytes) -> Hit:
        message = _decode_message(body)
        return Hit(listing.id, message.id, listing.title, *snippet(texts(message.content), self.phrases))
