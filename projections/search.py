"""Search over the current messages of every session."""

import asyncio
from typing import Literal

import msgspec

from persistence.errors import InvalidParams
from persistence.messages import Message, texts
from persistence.shapes import Natural, Shape
from projections.catalog import Catalog, Entry
from projections.indexer import Indexer
from projections.paging import fitting, make_cursor, read_cursor
from projections.snippets import snippet
from projections.sqlite.cache import Unavailable
from projections.sqlite.reader import Indexed, Reader
from projections.tokens import Phrase, parse_query

_MAX_TOKENS = 1000
_FLUSH_SECONDS = 0.5
_READ_BYTES = 16 * 2**20  # of messages read for one page's snippets
_INLINE_BYTES = 64 * 1024

_Cursor = tuple[Literal["search"], Natural]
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


class Search:
    def __init__(self, indexer: Indexer, catalog: Catalog) -> None:
        self._indexer, self._catalog = indexer, catalog

    async def find(self, query: str, within: Entry | None, cwd: str | None, limit: int, cursor: str | None) -> Hits:
        before = None if cursor is None else read_cursor(cursor, _Cursor)[1]
        phrases = parse_query(query)
        if sum(map(len, phrases)) > _MAX_TOKENS:
            raise InvalidParams(f"a query may have at most {_MAX_TOKENS} words - at `$.query`")

        async def look(reader: Reader, _: Indexed | None = None, head: int = 0) -> Hits:
            return await self._page(reader, phrases, within.name if within else None, cwd, limit, before)

        if within:
            return await self._indexer.read(within, look)
        await self._indexer.flush(_FLUSH_SECONDS)
        pending = self._indexer.pending  # Taken first: what is indexed after the view opens is not in it.
        if not (phrases and len(self._catalog)):
            return Hits([], None, pending)
        try:
            async with self._indexer.cache.read() as reader:
                return msgspec.structs.replace(await look(reader), pending=pending)
        except Unavailable as error:
            self._indexer.complain(error)
            return Hits([], cursor, len(self._catalog))

    async def _page(
        self, reader: Reader, phrases: list[Phrase], name: str | None, cwd: str | None, limit: int, before: int | None
    ) -> Hits:
        found = await reader.search(phrases, name, cwd, before, limit + 1) if phrases else []
        taken = found[: fitting((match.size for match in found), limit, _READ_BYTES)]
        hits = []
        for match, body in zip(taken, await reader.bodies([match.row for match in taken]), strict=True):
            entry = self._catalog.get(match.name)
            # Rows that are not yet known to be of the present log could show another's text.
            if entry and entry.listing.identity == match.identity and (name or entry.indexed is not None):
                hits.append(
                    _hit(entry, body, phrases)
                    if len(body) < _INLINE_BYTES
                    else await asyncio.to_thread(_hit, entry, body, phrases)
                )
        return Hits(hits, make_cursor("search", taken[-1].doc) if len(found) > len(taken) else None, 0)


def _hit(entry: Entry, body: bytes, phrases: list[Phrase]) -> Hit:
    message = _decode_message(body)
    return Hit(entry.listing.id, message.id, entry.listing.title, *snippet(texts(message.content), phrases))
