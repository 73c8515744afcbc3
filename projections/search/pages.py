"""Which results make a page, and the cursor that leads to the next."""

from typing import Literal, NamedTuple

from persistence.errors import InvalidParams
from persistence.schema.shapes import Natural, Time
from projections.paging import count_fitting, make_cursor, read_cursor
from projections.search.entries import HIGHEST, LOWEST, Key, Selection
from projections.search.finder import Finder
from projections.search.query import Query
from projections.search.windows import Rank, Result, Window, WindowOfGroups, window_of_matches

_READ_BYTES = 16 * 2**20  # of messages read for one page's snippets

_Key = tuple[Time, Natural]
_Cursor = tuple[Literal["search"], Time, Natural]
_WindowCursor = tuple[str, _Key, _Key, _Key, tuple[Natural, Time, Natural] | None]


class Bookmark(NamedTuple):
    """Where a page begins: what a cursor holds. A search that needs no windows uses only `below`."""

    top: Key = HIGHEST  # just above the newest match that the first page saw
    below: Key = HIGHEST  # The window lies below this,
    floor: Key = LOWEST  # and goes down to this, which is known once a page has shown a part of it.
    shown: Rank | None = None  # the last result of that part


class Page(NamedTuple):
    results: list[Result]
    next_cursor: str | None


def bookmark_of(query: Query) -> Bookmark:
    """Raises InvalidParams unless the cursor is one of a search with this order and grouping."""
    if query.cursor is None:
        return Bookmark()
    if _is_plain(query):
        return Bookmark(below=read_cursor(query.cursor, _Cursor)[1:])
    tag, *fields = read_cursor(query.cursor, _WindowCursor)
    if tag != _tag(query):
        raise InvalidParams("this cursor is of a search with another `order` or `group` - at `$.cursor`")
    return Bookmark(*fields)


async def page_at(bookmark: Bookmark, finder: Finder) -> Page:
    return await (_plain_page if _is_plain(finder.query) else _page_of_windows)(bookmark, finder)


async def _plain_page(bookmark: Bookmark, finder: Finder) -> Page:
    limit, found = finder.query.limit, []
    async for match in finder.matches(Selection(bookmark.below), limit + 1):
        found.append(Result(match.entry))
        if len(found) > limit:  # One more than the limit shows that another page follows.
            break
    results = _fitting(found, limit)
    last = results[-1].entry.key if len(found) > len(results) else finder.gave_up_at
    return Page(results, last and make_cursor("search", *last))


async def _page_of_windows(bookmark: Bookmark, finder: Finder) -> Page:
    query, results = finder.query, list[Result]()
    while len(results) < query.limit and not finder.gave_up_at:
        window = await _window_at(bookmark, finder)
        if bookmark.top == HIGHEST and window.newest:  # Later pages must not see what is written from now on.
            top = window.newest[0], window.newest[1] + 1
            bookmark = Bookmark(top, below=top)
        unshown = [result for result in window.results if not bookmark.shown or result.rank < bookmark.shown]
        unshown.sort(key=lambda result: result.rank, reverse=True)
        taken = _fitting(results + unshown, query.limit)[len(results) :]
        results += taken
        if len(taken) < len(unshown):
            bookmark = bookmark._replace(floor=window.floor, shown=taken[-1].rank if taken else None)
            break
        if window.floor == LOWEST:
            return Page(results, None)
        bookmark = Bookmark(bookmark.top, below=window.floor)
    return Page(results, make_cursor(_tag(query), *bookmark))


async def _window_at(bookmark: Bookmark, finder: Finder) -> Window:
    selection = Selection(bookmark.below, bookmark.floor)
    if finder.query.group:
        return await WindowOfGroups(finder, bookmark.top).read(selection)
    return await window_of_matches(finder, selection)


def _fitting(results: list[Result], limit: int) -> list[Result]:
    return results[: count_fitting((result.entry.size for result in results), limit, _READ_BYTES)]


def _is_plain(query: Query) -> bool:
    return query.order == "newest" and not query.group


def _tag(query: Query) -> str:
    return query.order + " groups" * query.group
