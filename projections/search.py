"""Search over current messages: the query, and how matches become a page of hits."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from persistence.errors import InvalidParams, Unsupported
from persistence.fairness import FairSemaphore
from persistence.lanes import Lane
from persistence.schema.messages import decode_message, texts
from persistence.schema.shapes import Natural, Shape, Time
from persistence.store import Log
from projections.filters import Filters
from projections.listing import Listing
from projections.paging import count_fitting, make_cursor, read_cursor
from projections.snippets import snippet
from projections.tokens import Phrase, parse_query

_MAX_TOKENS = 1000
_READ_BYTES = 16 * 2**20  # of messages read for one page's snippets
_INLINE_BYTES = 32 * 1024

_SEARCHES = Lane(8, per_owner=2)  # Each holds the messages of its page until their snippets are made.
_CONNECTIONS = FairSemaphore(3)  # This is fewer than either index has, so that pages and writes always find one.
_SNIPPET_THREADS = Lane(2, per_owner=1)

_Cursor = tuple[Literal["search"], Time, Natural]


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
    key: tuple[int, int]  # sorts the matches, highest first, and is what a cursor holds
    listing: Listing | None  # None if the match is not to be shown
    row: int
    size: int


class Found(NamedTuple):
    """A page of matches, with all that is needed from the database to make their hits."""

    messages: Sequence[tuple[Listing, bytes]] = ()
    next_cursor: str | None = None


@dataclass(frozen=True)
class Query:
    phrases: list[Phrase]
    scope: str
    within: Log | None
    filters: Filters
    limit: int
    before: tuple[int, int] | None

    @classmethod
    def parse(
        cls, text: str, scope: str, within: Log | None, filters: Filters, limit: int, cursor: str | None
    ) -> "Query":
        phrases = parse_query(text)
        if sum(map(len, phrases)) > _MAX_TOKENS:
            raise InvalidParams(f"a query may have at most {_MAX_TOKENS} words - at `$.query`")
        return cls(phrases, scope, within, filters, limit, None if cursor is None else read_cursor(cursor, _Cursor)[1:])

    @property
    def cursor(self) -> str | None:
        return self.before and make_cursor("search", *self.before)

    async def run(self, find: Callable[[], Awaitable[Found]]) -> Hits:
        """`find` uses one connection to the index. Owners take turns, and no connection waits for snippets."""
        async with _SEARCHES.slot(self.scope):
            async with _CONNECTIONS.slot(self.scope):
                found = await find()
            if sum(len(body) for _, body in found.messages) < _INLINE_BYTES:
                return self._hits(found)
            async with _SNIPPET_THREADS.slot(self.scope):
                return await asyncio.to_thread(self._hits, found)

    async def page(self, found: list[Match], bodies: Callable[[Sequence[int]], Awaitable[list[bytes]]]) -> Found:
        """`found` has one match more than the limit, if there are that many, to show that another page follows."""
        taken = found[: count_fitting((match.size for match in found), self.limit, _READ_BYTES)]
        read = zip(taken, await bodies([match.row for match in taken]), strict=True)
        messages = [(match.listing, body) for match, body in read if match.listing]
        return Found(messages, make_cursor("search", *taken[-1].key) if len(found) > len(taken) else None)

    def _hits(self, found: Found) -> Hits:
        hits = []
        for listing, body in found.messages:
            with suppress(Unsupported):  # One message from a later release must not fail the whole search.
                message = decode_message(body)
                hits.append(Hit(listing.id, message.id, listing.title, *snippet(texts(message.content), self.phrases)))
        return Hits(hits, found.next_cursor, 0)
