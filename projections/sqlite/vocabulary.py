"""Every word in the table `words`, with a trigram index, by which a part of a word becomes the words that have it.

A small cache keeps none: reading all its text takes a moment, and the vocabulary would be larger than that text.
A word stays after its last entry has gone, which costs only space, until the cache is scrubbed.
"""

import sqlite3
from collections.abc import Iterable

from persistence.queries import queries_beside
from projections.tokens import flatten

SQL = queries_beside(__file__)

LONGEST_WORD = 32_000  # bytes. FTS5 keeps only the beginning of a word that is a little longer.
_SMALL_CACHE_PAGES = 256
_MOST_REMEMBERED = 100_000
_MARK = "§".encode()


class Vocabulary:
    """The writer's side. It must be thrown away when a transaction is rolled back."""

    def __init__(self) -> None:
        self._known: set[bytes] = set()  # Most words have been seen before, and this saves asking the table.

    def add(self, db: sqlite3.Connection, texts: Iterable[str]) -> None:
        """Call this once the texts are in `words`."""
        ((last,),) = db.execute(SQL.last_word).fetchall()
        if not last:
            return _start(db)
        words: set[bytes] = set()
        for text in texts:
            words.update(flatten(text).split())
        new = [word for word in words - self._known if len(word) <= LONGEST_WORD and not word.startswith(_MARK)]
        db.executemany("INSERT OR IGNORE INTO vocabulary (word) VALUES (?)", [(w.decode(),) for w in sorted(new)])
        db.execute(SQL.add_trigrams, {"last": last})
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        self._known.update(word for word in new if len(word) < 40)

    def renew(self, db: sqlite3.Connection) -> None:
        """Forget the words that no entry has any longer."""
        self._known.clear()
        db.execute("DELETE FROM vocabulary")
        db.execute("INSERT INTO trigrams (trigrams) VALUES ('delete-all')")
        _start(db)


def _start(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA page_count").fetchone()[0] > _SMALL_CACHE_PAGES:
        db.execute(SQL.fill_vocabulary, {"longest": LONGEST_WORD})
        db.execute(SQL.add_trigrams, {"last": 0})
