"""Reading a session's history from an index: pages, windows and versions."""

from bisect import bisect_left
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from itertools import islice, zip_longest
from typing import Literal, Protocol, TypeVar

from msgspec import UNSET, Raw, UnsetType

from persistence.errors import Conflict, NotFound
from persistence.schema.deltas import place_at
from persistence.schema.events import encode
from persistence.schema.gaps import Gap, joined
from persistence.schema.shapes import Natural, Shape
from persistence.store import Log
from projections.annotations import read_annotations
from projections.history_rows import MessageRow, RowReader, id_in
from projections.index import StillIndexing, TooLarge, View
from projections.listing import Fault
from projections.marks import Mark, MarkReader
from projections.paging import PAGE_BYTES, count_fitting, make_cursor, read_cursor

T = TypeVar("T")

PREPARING_AFTER_SECONDS = 2.0
_VERSIONS_A_PAGE = 1000

_PageCursor = tuple[Literal["older", "newer"], str, str, Natural, Natural]  # side, name, identity, seq, place
_VersionCursor = tuple[Literal["versions"], str, str, str, Natural]  # name, identity, message, last version given


class Item(Shape):
    message: Raw
    version: int
    seq: int
    gap_before: Gap | UnsetType = UNSET
    marks: list[Mark] | UnsetType = UNSET  # what happened right after the message, oldest first
    annotations: Raw | UnsetType = UNSET


class Damage(Shape):
    cause: str
    kind: Literal["damaged", "unsupported"]

    @classmethod
    def of(cls, fault: Fault) -> "Damage":
        return cls(fault.cause, "unsupported" if fault.unsupported else "damaged")


class Page(Shape):
    status: Literal["ready", "damaged", "preparing"]
    seq: int
    items: list[Item]
    older_cursor: str | None = None
    newer_cursor: str | None = None
    progress: float | UnsetType = UNSET
    damage: Damage | UnsetType = UNSET
    gap_at_end: Gap | UnsetType = UNSET


class Versions(Shape):
    items: list[Item]
    next_cursor: str | None


class Views(Protocol):
    """An index, or something that stands in front of one."""

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T: ...


class History:
    def __init__(self, index: Views, *, marks: bool = False) -> None:
        """With `marks`, the items of pages and windows have theirs."""
        self._index, self._marks = index, marks

    async def page(
        self, log: Log, limit: int, cursor: str | None = None, as_of: int | None = None, *, oldest: bool = False
    ) -> Page:
        side, start = ("newer", 0) if oldest else ("older", None)
        source = None
        if cursor is not None:
            side, name, identity, as_of, start = read_cursor(cursor, _PageCursor)
            source = name, identity

        async def read(view: View) -> Page:
            if source:
                check_source(log, view, source)
            seq = seq_to_show(view, as_of)
            rows = await rows_of(view).range(seq, start, limit + 1, older=side == "older")
            taken = await self._items(view, rows, limit, seq)
            more, continued = len(rows) > len(taken), cursor is not None
            if side == "older":
                return await _page(log, view, seq, taken, has_older=more, has_newer=continued)
            return await _page(log, view, seq, taken, has_older=continued, has_newer=more)

        return await self._read_page(log, read)

    async def window(self, log: Log, message_id: str, before: int, after: int, as_of: int | None = None) -> Page:
        async def read(view: View) -> Page:
            seq, rows = seq_to_show(view, as_of), rows_of(view)
            place = (await rows.places([message_id], seq)).get(message_id)
            if place is None:
                raise NotFound(f"no message {message_id!r} in the history of session {view.listing.id!r}")
            centre, *older = await rows.range(seq, place, before + 2, older=True)
            newer = await rows.range(seq, place + 1, after + 1, older=False)
            outward = [centre, *(row for pair in zip_longest(older[:before], newer[:after]) for row in pair if row)]
            taken = await self._items(view, outward, len(outward), seq)
            at = sum(row.place < centre.place for row in taken)
            return await _page(
                log, view, seq, taken, has_older=at < len(older), has_newer=len(taken) - at <= len(newer)
            )

        return await self._read_page(log, read)

    async def versions(self, log: Log, message_id: str, cursor: str | None = None) -> Versions:
        async def read(view: View) -> Versions:
            reader, after = rows_of(view), 0
            if cursor is not None:
                _, name, identity, of, after = read_cursor(cursor, _VersionCursor)
                check_source(log, view, (name, identity))
                if of != message_id:
                    raise Conflict(f"the cursor is for the message {of!r}")
            rows = await reader.versions(message_id, after, _VERSIONS_A_PAGE + 1)
            if not rows and cursor is None:
                raise NotFound(f"session {view.listing.id!r} never had a message {message_id!r}")
            items = list((await _fitting_items(view, rows, _VERSIONS_A_PAGE)).values())
            more = None
            if len(rows) > len(items):
                more = make_cursor("versions", log.name, view.listing.identity, message_id, items[-1].version)
            return Versions(items, more)

        return await self._index.read(log, read)

    async def _items(self, view: View, rows: list[MessageRow], limit: int, seq: int) -> dict[MessageRow, Item]:
        """As many of the leading rows as fit in a page, with all that they had at `seq`."""
        items, reader = await _fitting_items(view, rows, limit), rows_of(view)
        if not (self._marks or reader.is_annotated):
            return items
        bodies = {row: bytes(item.message) for row, item in items.items()}
        ids = list(map(id_in, bodies.values())) if reader.is_annotated else []
        marks, annotations = MarkReader(view, seq, bodies).read(), read_annotations(reader, ids, seq)
        sizes, total = list[int](), 0
        async with aclosing(marks), aclosing(annotations):
            for row, item in items.items():
                sizes.append(view.size_of(bodies[row]))
                if self._marks and (found := await anext(marks)):
                    item.marks = found
                    sizes[-1] += len(encode(found))
                if text := await anext(annotations, None):
                    item.annotations = Raw(text)
                    sizes[-1] += len(text)
                if (total := total + sizes[-1]) > PAGE_BYTES:
                    break
        return dict(islice(items.items(), count_allowed(view, sizes, len(items))))

    async def _read_page(self, log: Log, read: Callable[[View], Awaitable[Page]]) -> Page:
        """A page reports damage and slow indexing in its status, where other reads fail or wait."""

        async def as_far_as_readable(view: View) -> Page:
            view.listing.check_format()
            page = await read(view) if view.rows else Page("damaged", -1, [])
            if view.listing.fault:
                page.status, page.damage = "damaged", Damage.of(view.listing.fault)
            return page

        try:
            return await self._index.read(log, as_far_as_readable, PREPARING_AFTER_SECONDS)
        except StillIndexing as indexing:
            return Page("preparing", indexing.seq, [], progress=indexing.progress)


def first_page_cursor(name: str, identity: str, seq: int) -> str:
    """The cursor of the oldest page of a history as it was at `seq`."""
    return make_cursor("newer", name, identity, seq, 0)


def rows_of(view: View) -> RowReader:
    view.listing.check_format()
    if view.rows is None:
        assert view.listing.fault
        raise view.listing.fault.error()
    return view.rows


def check_source(log: Log, view: View, source: tuple[str, str]) -> None:
    if source != (log.name, view.listing.identity):
        raise Conflict("the cursor is from another log; start again without it")


def seq_to_show(view: View, as_of: int | None) -> int:
    if as_of is None:
        return view.seq
    if as_of > view.seq and not view.listing.fault:
        raise Conflict(f"the log has not reached seq {as_of}; it ends at {view.seq}")
    return min(as_of, view.seq)


async def _fitting_items(view: View, rows: list[MessageRow], limit: int) -> dict[MessageRow, Item]:
    """As many of the leading rows as fit in a page. Only a body shows what its attachments will add to it."""
    rows = rows[: count_allowed(view, [row.size for row in rows], limit)]
    bodies = await rows_of(view).bodies([row.id for row in rows])
    sizes = list(map(view.size_of, bodies))
    fitting = zip(rows[: count_allowed(view, sizes, limit)], bodies, strict=False)
    return {row: Item(Raw(body), row.version, row.seq) for row, body in fitting}


def count_allowed(view: View, sizes: list[int], limit: int) -> int:
    count = count_fitting(sizes, limit)
    if (size := sum(sizes[:count])) > view.most_bytes:
        raise TooLarge(size)
    return count


async def _page(
    log: Log, view: View, seq: int, items: dict[MessageRow, Item], *, has_older: bool, has_newer: bool
) -> Page:
    def cursor(side: str, place: int) -> str:
        return make_cursor(side, log.name, view.listing.identity, seq, place)

    rows = sorted(items, key=lambda row: row.place)
    page = Page(
        "ready",
        seq,
        [items[row] for row in rows],
        cursor("older", rows[0].place - 1) if rows and has_older else None,
        cursor("newer", rows[-1].place + 1) if rows and has_newer else None,
    )
    if view.listing.gaps:
        await _mark_gaps(page, view, rows)
    return page


async def _mark_gaps(page: Page, view: View, rows: list[MessageRow]) -> None:
    """A gap goes with the first message after it, so that it shows once however the pages are cut."""
    before = await rows_of(view).range(page.seq, rows[0].place - 1 if rows else None, 1, older=True)
    places = [before[0].place if before else -1, *(row.place for row in rows)]
    by_index: dict[int, list[Gap]] = {}
    for seq, gap in view.listing.gaps:
        if seq <= page.seq + 1 and place_at(seq) > places[0]:
            by_index.setdefault(bisect_left(places, place_at(seq)) - 1, []).append(gap)
    for index, gaps in by_index.items():
        if index < len(rows):
            page.items[index].gap_before = joined(gaps)
        elif not page.newer_cursor:
            page.gap_at_end = joined(gaps)
