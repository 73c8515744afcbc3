"""Running a search, and the hits that it returns."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import UNSET, UnsetType, field

from persistence.errors import Unsupported
from persistence.fairness import FairSemaphore
from persistence.lanes import Lane
from persistence.schema.shapes import Shape
from projections.search.entries import Entries
from projections.search.finder import INLINE_WORK, Finder
from projections.search.pages import bookmark_of, page_at
from projections.search.parts import Part
from projections.search.query import Query
from projections.search.relevance import WEIGHTS
from projections.search.snippets import snippet
from projections.search.windows import Result
from projections.workspaces import usual_spelling

_SEARCHES = Lane(8, per_owner=2)  # Each holds the messages of its page until their snippets are made.
_CONNECTIONS = FairSemaphore(3)  # This is fewer than either index has, so that pages and writes always find one.
_SNIPPET_THREADS = Lane(2, per_owner=1)


class Hit(Shape, kw_only=True):
    session_id: str
    message_id: str  # empty for a title
    title: str | None
    snippet: str
    matches: list[tuple[int, int]]
    part: Part = field(name="in")
    time: int
    tool: str | None
    cwd: str | None
    archived: bool
    count: int | UnsetType = UNSET


class Hits(Shape):
    items: list[Hit]
    next_cursor: str | None
    pending: int


class Found(NamedTuple):
    """A page of results, with all that is needed from the database to make their hits."""

    results: Sequence[tuple[Result, bytes]] = ()
    next_cursor: str | None = None


class Search:
    def __init__(self, query: Query) -> None:
        self.query, self._bookmark = query, bookmark_of(query)

    async def run(self, find_in_index: Callable[[], Awaitable[Found]]) -> Hits:
        """`find_in_index` takes a connection, and gives `find` its entries. It may do so again if that one fails.

        Owners take turns, and no connection waits for snippets.
        """
        scope = self.query.scope
        async with _SEARCHES.slot(scope):
            async with _CONNECTIONS.slot(scope):
                found = await find_in_index()
            if self.query.work(sum(len(body) for _, body in found.results)) < INLINE_WORK:
                return self._hits(found)
            async with _SNIPPET_THREADS.slot(scope):
                return await asyncio.to_thread(self._hits, found)

    async def find(self, entries: Entries) -> Found:
        if self.query.pattern.is_empty:
            return Found()
        results, next_cursor = await page_at(self._bookmark, Finder(self.query, entries))
        bodies = await entries.bodies([result.entry for result in results])
        return Found(list(zip(results, bodies, strict=True)), next_cursor)

    def _hits(self, found: Found) -> Hits:
        hits = []
        for result, body in found.results:
            with suppress(Unsupported):  # One message from a later release must not fail the whole search.
                hits.append(self._hit(result, body))
        return Hits(hits, found.next_cursor, 0)

    def _hit(self, result: Result, body: bytes) -> Hit:
        listing = result.entry.listing
        assert listing
        message_id, passages = self.query.read(result.entry, body)
        part, text, matches = snippet(sorted(passages, key=lambda one: -WEIGHTS[one[0]]), self.query.pattern)
        return Hit(
            session_id=listing.id,
            message_id=message_id,
            title=listing.title,
            snippet=text,
            matches=matches,
            part=part,
            time=result.entry.time,
            tool=listing.tool,
            cwd=listing.cwd and usual_spelling(listing.cwd),
            archived=listing.archived,
            count=UNSET if result.count is None else result.count,
        )
