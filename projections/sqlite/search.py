"""Search on the cache, which may be behind the logs."""

from msgspec.structs import replace

from projections.catalog import Catalog
from projections.indexer import Indexer
from projections.listing import Listing
from projections.search import Hits, Match, Query
from projections.sqlite.cache import Unavailable
from projections.sqlite.reader import Reader, Session
from projections.views import View

_FLUSH_SECONDS = 0.5


async def search(indexer: Indexer, catalog: Catalog, query: Query) -> Hits:
    def listing(name: str, identity: str) -> Listing | None:
        # Rows that are not yet known to be of the present log could show another's text.
        entry = catalog.get(name)
        sound = entry and entry.listing.identity == identity and (query.within or entry.indexed is not None)
        return entry.listing if entry and sound else None

    async def page(reader: Reader) -> Hits:
        found = await reader.search(query) if query.phrases else []
        matches = [Match((doc, 0), listing(name, log), row, size) for doc, name, log, row, size in found]
        return await query.page(matches, reader.bodies)

    async def within(view: View | None, head: int) -> Hits:
        return await page(view.reader) if isinstance(view, Session) else Hits([], None, 0)

    if query.within:
        return await indexer.read(query.within, within)
    await indexer.flush(_FLUSH_SECONDS)
    pending = indexer.pending_in(query.scope)  # Taken first: what is indexed after the view opens is not in it.
    if not (query.phrases and catalog.count(query.scope)):
        return Hits([], None, pending)
    try:
        async with indexer.read_current() as reader:
            return replace(await page(reader), pending=pending)
    except Unavailable as error:
        indexer.complain(error)
        return Hits([], query.cursor, catalog.count(query.scope))
