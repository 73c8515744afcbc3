"""The readers of a session's history: pages, windows, versions and the model's context."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import zip_longest
from typing import Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from persistence.errors import Conflict, NotFound
from persistence.schema.messages import Message
from persistence.schema.shapes import Natural, Shape
from projections.catalog import Entry
from projections.paging import fitting, make_cursor, read_cursor
from projections.views import Index, Row, View

T = TypeVar("T")

PREPARING_AFTER_SECONDS = 2.0
_VERSIONS_A_PAGE = 1000

_PageCursor = tuple[Literal["older", "newer"], str, str, Natural, Natural]  # side, name, log, snapshot, place
_VersionCursor = tuple[Literal["versions"], str, str, str, Natural]  # name, log, message, last version given
_decode_message = msgspec.json.Decoder(Message).decode


class Item(Shape):
    message: Raw
    version: int
    seq: int


class Damage(Shape):
    cause: str


class Page(Shape):
    status: Literal["ready", "damaged", "preparing"]
    seq: int
    items: list[Item]
    older_cursor: str | None = None
    newer_cursor: str | None = None
    progress: float | UnsetType = UNSET
    damage: Damage | UnsetType = UNSET


class Versions(Shape):
    items: list[Item]
    next_cursor: str | None


class History:
    def __init__(self, index: Index) -> None:
        self._index = index

    async def page(self, entry: Entry, limit: int, cursor: str | None = None, as_of: int | None = None) -> Page:
        side, start, log = "older", None, None
        if cursor is not None:
            side, name, identity, as_of, start = read_cursor(cursor, _PageCursor)
            log = name, identity

        async def look(view: View, head: int) -> Page:
            if log:
                _check_log(entry, *log)
            seq = _snapshot(entry, head, as_of)
            rows = await view.rows(seq, start, limit + 1, older=side == "older")
            taken = rows[: fitting((row.size for row in rows), limit)]
            more, came = len(rows) > len(taken), cursor is not None
            if side == "older":
                return await _page(view, entry, seq, taken[::-1], older=more, newer=came)
            return await _page(view, entry, seq, taken, older=came, newer=more)

        return await self._prepared(entry, look)

    async def window(self, entry: Entry, message_id: str, before: int, after: int, as_of: int | None = None) -> Page:
        async def look(view: View, head: int) -> Page:
            seq = _snapshot(entry, head, as_of)
            place = (await view.places([message_id], seq)).get(message_id)
            if place is None:
                raise NotFound(f"no message {message_id!r} in the history of session {entry.listing.id!r}")
            centre, *older = await view.rows(seq, place, before + 2, older=True)
            newer = await view.rows(seq, place + 1, after + 1, older=False)
            outward = [centre, *(row for pair in zip_longest(older[:before], newer[:after]) for row in pair if row)]
            taken = sorted(outward[: fitting((row.size for row in outward), len(outward))], key=lambda row: row.place)
            at = taken.index(centre)
            return await _page(view, entry, seq, taken, older=at < len(older), newer=len(taken) - at <= len(newer))

        return await self._prepared(entry, look)

    async def versions(self, entry: Entry, message_id: str, cursor: str | None = None) -> Versions:
        async def look(view: View, head: int) -> Versions:
            after = 0
            if cursor is not None:
                _, name, identity, of, after = read_cursor(cursor, _VersionCursor)
                _check_log(entry, name, identity)
                if of != message_id:
                    raise Conflict(f"the cursor is for the message {of!r}")
            rows = await view.versions(message_id, after, _VERSIONS_A_PAGE + 1)
            if not rows and cursor is None:
                raise NotFound(f"session {entry.listing.id!r} never had a message {message_id!r}")
            taken = rows[: fitting((row.size for row in rows), _VERSIONS_A_PAGE)]
            more = None
            if len(rows) > len(taken):
                more = make_cursor("versions", entry.name, entry.listing.identity, message_id, taken[-1].version)
            return Versions(await _items(view, taken), more)

        return await self._read(entry, look)

    async def context(self, entry: Entry) -> tuple[int, list[Message]]:
        """The seq of the snapshot, and its context as it is stored."""

        async def look(view: View, head: int) -> tuple[int, list[Message]]:
            if fault := entry.listing.fault:
                raise fault.error()
            return head, [_decode_message(body) async for bodies in view.context() for body in bodies]

        return await self._read(entry, look)

    async def _prepared(self, entry: Entry, look: Callable[[View, int], Awaitable[Page]]) -> Page:
        patience = asyncio.timeout(PREPARING_AFTER_SECONDS)

        async def look_untimed(view: View, head: int) -> Page:
            if not patience.expired():  # Only the wait for indexing is timed: a large page may take what it needs.
                patience.reschedule(None)
            return await look(view, head)

        try:
            async with patience:
                return await self._read(entry, look_untimed, headless=Page("damaged", -1, []))
        except TimeoutError:
            return Page("preparing", entry.end.seq if entry.end else -1, [], progress=self._index.progress(entry))

    async def _read(self, entry: Entry, look: Callable[[View, int], Awaitable[T]], headless: T | None = None) -> T:
        async def guarded(view: View | None, head: int) -> T:
            fault = entry.listing.fault
            if fault and (fault.total or (view is None and headless is None)):
                raise fault.error()
            answer = await look(view, head) if view else headless
            assert answer is not None
            if fault and isinstance(answer, Page):
                answer.status, answer.damage = "damaged", Damage(fault.cause)
            return answer

        return await self._index.read(entry, guarded)


def _check_log(entry: Entry, name: str, identity: str) -> None:
    if (name, identity) != (entry.name, entry.listing.identity):
        raise Conflict("the cursor is from another log; start again without it")


def _snapshot(entry: Entry, head: int, as_of: int | None) -> int:
    if as_of is None:
        return head
    if as_of > head and not entry.listing.fault:
        raise Conflict(f"the log has not reached seq {as_of}; it ends at {head}")
    return min(as_of, head)


async def _items(view: View, rows: list[Row]) -> list[Item]:
    bodies = await view.bodies([row.id for row in rows])
    return [Item(Raw(body), row.version, row.seq) for row, body in zip(rows, bodies, strict=True)]


async def _page(view: View, entry: Entry, seq: int, rows: list[Row], *, older: bool, newer: bool) -> Page:
    def cursor(side: str, place: int) -> str:
        return make_cursor(side, entry.name, entry.listing.identity, seq, place)

    return Page(
        "ready",
        seq,
        await _items(view, rows),
        cursor("older", rows[0].place - 1) if rows and older else None,
        cursor("newer", rows[-1].place + 1) if rows and newer else None,
    )
