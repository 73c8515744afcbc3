"""Adding and removing search entries, inside the writer's transaction."""

import sqlite3

from persistence.names import scope_of_name
from persistence.schema.messages import Message, decode_message, texts
from projections.sqlite.layout import Key, owner_token, session_token, unpack
from projections.tokens import index_text

_WORDS_HELD = 4 * 2**20


class Words:
    """Changes to the search index, held back to be made in rowid order: FTS5 flushes whenever a rowid falls."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._added: dict[int, str] = {}
        self._removed: dict[int, str] = {}
        self._held = 0

    def add(self, doc: int, text: str) -> None:
        self._added[doc] = text
        self._hold(text)

    def remove(self, doc: int, scope_tokens: str, body: bytes, key: Key) -> None:
        if self._added.pop(doc, None) is None:
            text = self._removed[doc] = search_text(scope_tokens, decode_message(unpack(body, key)))
            self._hold(text)

    def flush(self) -> None:
        self._db.executemany(
            "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", sorted(self._removed.items())
        )
        self._db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", sorted(self._added.items()))
        self._added, self._removed, self._held = {}, {}, 0

    def _hold(self, text: str) -> None:
        self._held += len(text)
        if self._held > _WORDS_HELD:
            self.flush()


def scope_tokens_of(sid: int, name: str) -> str:
    return f"{session_token(sid)} {owner_token(scope_of_name(name))}"


def search_text(scope_tokens: str, message: Message) -> str:
    text = index_text(found) if (found := texts(message.content)) else ""
    return text and f"{scope_tokens} {text}"
