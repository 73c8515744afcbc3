"""Which results make a page, and the cursor that leads to the next."""

from typing import Literal, NamedTuple

from persistence.errors import InvalidParams
from persistence.schema.shapes import Natural, Time
from projections.paging import count_fitting, make_cursor, read_cursor
from projections.search.entries import HIGHEST, LOWEST, Key, Selection
from projections.search.finder import Finder
from projections.search.query import Query
from projections.search.windows import Rank, Result, WindowOfGroups, window_of_matches

_READ_BYTES = 16 * 2**20  # of messages read for one page's snippets

_Key = tuple[Time, Natural]
_Cursor = tuple[Literal["search"], Time, Natural]
_WindowCursor = tuple[str, _Key, _Key, _Key, tuple[Natural, Time, Natural] | None]


class Place(NamedTuple):
    """Where a page begins. A search that needs no windows uses only `start`."""

    top: Key = HIGHEST  # just above the newest match that the first page saw
    start: Key = HIGHEST
    end: Key = LOWEST  # of the window, if an earlier page has shown a part of it
    shown: Rank | None = None  # the last result of that part


class Page(NamedTuple):
    results: list[Result]
    next_cursor: str | None


def place_of(query: Query) -> Place:
    """Raises InvalidParams unless the cursor is one of a search with this order and grouping."""
    if query.cursor is None:
        return Place()
    if _is_plain(query):
        return Place(start=read_cursor(query.cursor, _Cursor)[1:])
    tag, *place = read_cursor(query.cursor, _WindowCursor)
    if tag != _tag(query):
        raise InvalidParams("this cursor is of a search with another `order` or `group` - at `$.cursor`")
    return Place(*place)


async def page_at(place: Place, finder: Finder) -> Page:
    return await (_plain_page if _is_plain(finder.query) else _page_of_windows)(place, finder)


async def _plain_page(place: Place, finder: Finder) -> Page:
    limit, found = finder.query.limit, []
    async for match in finder.matches(Selection(place.start), limit + 1):
        found.append(Result(match.entry))
        if len(found) > limit:  # One more than the limit shows that another page follows.
            break
    results = _fitting(found, limit)
    end = results[-1].entry.key if len(found) > len(results) else finder.gave_up_at
    return Page(results, end and make_cursor("search", *end))


async def _page_of_windows(place: Place, finder: Finder) -> Page:
    query, results = finder.query, list[Result]()
    while len(results) < query.limit and not finder.gave_up_at:
        selection = Selection(place.start, place.end)
        window = await (
            WindowOfGroups(finder, place.top).read(selection) if query.group else window_of_matches(finder, selection)
        )
        if place.top == HIGHEST and window.newest:
            top = window.newest[0], window.newest[1] + 1
            place = Place(top, top)
        end = window.end or place.end
        unshown = [result for result in window.results if not place.shown or result.rank < place.shown]
        wanted = results + sorted(unshown, key=lambda result: result.rank, reverse=True)
        before, results = len(results), _fitting(wanted, query.limit)
        if len(results) < len(wanted):
            place = place._replace(end=end, shown=results[-1].rank if len(results) > before else None)
            break
        if end == LOWEST:
            return Page(results, None)
        place = Place(place.top, end)
    return Page(results, make_cursor(_tag(query), *place))


def _fitting(results: list[Result], limit: int) -> list[Result]:
    return results[: count_fitting((result.entry.size for result in results), limit, _READ_BYTES)]


def _is_plain(query: Query) -> bool:
    return query.order == "newest" and not query.group


def _tag(query: Query) -> str:
    return query.order + " groups" * query.group
