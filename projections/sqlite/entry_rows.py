"""One session's search entries, inside the writer's transaction: their rowids, and those that are not messages."""

import sqlite3
from zlib import crc32

from persistence.names import scope_of_name
from persistence.queries import queries_beside
from persistence.schema.events import encode
from persistence.schema.messages import Message, decode_message
from projections.listing import Listing
from projections.packing import Key, pack, unpack
from projections.search.entries import time_of
from projections.search.parts import Passage, passages, summary_passages, title_passages
from projections.sqlite.layout import IndexProgress
from projections.sqlite.words import Words, texts_for

SQL = queries_beside(__file__)

# An entry's rowid, its *doc*, is a time, a count within that millisecond, and a hash of the session's name. It comes
# from the log alone, so results keep their order through a rebuild. A message's is even and any other's is odd, so
# each of their two tables can tell by itself whether one is free.
_TIME_BITS, _COUNT_BITS, _HASH_BITS = 42, 8, 12
_TITLE = ""  # stands for a title in the column `message_id`


class StoredEntries:
    """Removes a session's entries."""

    def __init__(self, db: sqlite3.Connection, words: Words, sid: int, name: str) -> None:
        self._db, self._words, self._sid, self._scope = db, words, sid, scope_of_name(name)

    def texts(self, found: list[Passage]) -> list[str]:
        return texts_for(self._sid, self._scope, found)

    def remove_message(self, doc: int, body: bytes, key: Key) -> None:
        self._words.remove(doc, self.texts(passages(decode_message(unpack(body, key)))))

    def remove_summary(self, key: Key) -> None:
        self._remove_others("message_id = ?", key)

    def remove_summaries(self) -> None:
        self._remove_others("message_id <> ?", _TITLE)

    def remove_title(self) -> None:
        self._remove_others("message_id = ?", _TITLE)

    def _remove_others(self, condition: str, value: Key) -> None:
        chosen = f"SELECT doc, message_id, body FROM other_entries WHERE sid = ? AND {condition}"
        for doc, key, body in self._db.execute(chosen, (self._sid, value)).fetchall():
            text = unpack(body, key)
            found = title_passages(text.decode()) if key == _TITLE else summary_passages(decode_message(text))
            self._words.remove(doc, self.texts(found))
            self._db.execute("DELETE FROM other_entries WHERE doc = ?", (doc,))


class EntryRows(StoredEntries):
    """Adds them too, while the session's rows are brought forward."""

    def __init__(self, db: sqlite3.Connection, words: Words, sid: int, name: str, progress: IndexProgress) -> None:
        super().__init__(db, words, sid, name)
        self._progress, self._hash = progress, crc32(name.encode())
        self._docs: list[int] = []
        self._times: list[int] = []

    def likely_doc(self, event_time: int) -> int:
        """A message's doc, unless another session wrote in the same instant."""
        return _doc(self._next_tick(event_time), self._hash)

    def free_doc(self, event_time: int) -> int:
        return self._free_doc("messages", self._next_tick(event_time))

    def add(self, doc: int, texts: list[str], time: int) -> None:
        self._progress.tick = doc >> _HASH_BITS
        self._add(doc, texts, time)

    def add_summary(self, message: Message, key: Key, event_time: int) -> None:
        if texts := self.texts(summary_passages(message)):
            doc = self._free_doc("other_entries", self._next_tick(event_time), odd=True)
            self._insert(doc, key, time := time_of(message, event_time), encode(message))
            self.add(doc, texts, time)

    def finish(self, listing: Listing, began_at: int | None) -> None:
        """Bring the session's title and its span up to date. `began_at` is `Origin.began_at`."""
        title = listing.title or ""
        stored = self._db.execute(SQL.title, {"sid": self._sid}).fetchone()
        if title != (unpack(stored[0]).decode() if stored else ""):
            self.remove_title()
            if texts := self.texts(title_passages(title)):
                time = listing.created_at if began_at is None else began_at
                doc = self._free_doc("other_entries", max(0, _tick(time) - 1), odd=True)
                self._insert(doc, _TITLE, listing.created_at, title.encode())
                self._add(doc, texts, listing.created_at)
        if self._docs:
            span = min(self._docs), max(self._docs), min(self._times), max(self._times)
            self._db.execute(SQL.widen_span, (self._sid, self._scope, *span))

    def _add(self, doc: int, texts: list[str], time: int) -> None:
        self._words.add(doc, texts)
        self._docs.append(doc)
        self._times.append(time)

    def _insert(self, doc: int, key: Key, time: int, text: bytes) -> None:
        row = doc, self._sid, key, time, len(text), pack(text, key)
        self._db.execute("INSERT INTO other_entries VALUES (?, ?, ?, ?, ?, ?)", row)

    def _next_tick(self, event_time: int) -> int:
        return max(self._progress.tick + 1, _tick(event_time))

    def _free_doc(self, table: str, tick: int, *, odd: bool = False) -> int:
        mix, tries = self._hash, 0
        while True:
            doc = _doc(tick, mix) + odd
            if not self._db.execute(f"SELECT 1 FROM {table} WHERE doc = ?", (doc,)).fetchone():
                return doc
            # Another session wrote in the same instant. Steps grow, in case very many did.
            mix, tries = crc32(b"%d" % self._sid, mix), tries + 1
            tick += (mix >> _HASH_BITS) % 2 ** min(tries, 16)


def _tick(time: int) -> int:
    return min(time, 2**_TIME_BITS) << _COUNT_BITS


def _doc(tick: int, mix: int) -> int:
    return tick << _HASH_BITS | mix & (1 << _HASH_BITS) - 2
