"""Each owner's words, by which a part of a word becomes the whole words that the index can find.

If commits added to one table of words, they would wait on one another, and a purge could not tell which words to take
out. So a commit only puts its entries in `vocabulary_queue`, and a search checks all of those. Once the queue holds a
few megabytes of text, a replica replaces it with a *word list*: one row with the distinct words of those entries. A
purge deletes each list that has a word of the session, and puts the list's other entries back in the queue.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from persistence.errors import StorageError
from persistence.postgres.database import Database, Fetch
from projections.postgres.search import SQL
from projections.postgres.search.texts import LONGEST_TOKEN
from projections.search.patterns import Word

_POLL_SECONDS = 1.0
_LIST_WEIGHT = 8 * 2**20  # An entry weighs the bytes of its tokens, and 1,024 more: see the SQL function `weight_of`.
_MOST_CHOICES = 500
_MOST_FOUND = 20_000  # A word is found once for each list that has it.

logger = logging.getLogger(__name__)


async def words_with(fetch: Fetch, scope: str, word: Word) -> list[str] | None:
    """The tokens that an open word may be a part of. None if there are too many to name."""
    piece = f"{'' if word.open_start else ' '}{word.text}{'' if word.open_end else ' '}"
    rows = await fetch(SQL.words_with, scope=scope, piece=piece, longest=LONGEST_TOKEN, count=_MOST_FOUND)
    found = sum(row["lists"] for row in rows)
    return [row["token"] for row in rows] if len(rows) <= _MOST_CHOICES and found < _MOST_FOUND else None


class WordLists:
    """Makes word lists in the background, for the owners who have written or searched through this replica."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.active_scopes: set[str] = set()

    @asynccontextmanager
    async def being_made(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def catch_up(self) -> None:
        """Owners take turns, a list at a time."""
        scopes, self.active_scopes = self.active_scopes, set()
        while scopes:
            scopes = {scope for scope in scopes if await self._make_one(scope)}
            if scopes:
                scopes, self.active_scopes = scopes | self.active_scopes, set()

    async def _make_one(self, scope: str) -> bool:
        values = {"scope": scope, "weight": _LIST_WEIGHT}
        return bool(await self._db.value(SQL.list_is_due, **values) and await self._db.value(SQL.make_list, **values))

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.catch_up()
            except Exception as error:
                if not isinstance(error, StorageError):  # `Replicas` reports an outage.
                    logger.exception("Making a word list failed")
