"""Turning events into history, context and search rows, inside the writer's transaction."""

import sqlite3
from zlib import crc32

from persistence.names import scope_of_name
from persistence.schema.events import encode
from persistence.schema.messages import Message, decode_message, texts
from persistence.schema.shapes import Object
from projections.history_rows import OPS_KEPT, RowWriter
from projections.sqlite.layout import IndexProgress, Key, key_of, owner_token, pack, session_token, unpack
from projections.tokens import index_text

# A search entry's rowid is a time, a count within that millisecond, and a hash of the session's name. It comes
# from the log alone, so results keep their order through a rebuild.
_TIME_BITS, _COUNT_BITS, _HASH_BITS = 42, 8, 12
_WORDS_HELD = 4 * 2**20
_ADD = "INSERT INTO messages (sid, message_id, version, place, seq, doc, size, body) VALUES (?,?,?,?,?,?,?,?)"
_ADD_IF_NEW = _ADD.replace("INSERT", "INSERT OR IGNORE")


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
            text = self._removed[doc] = _search_text(scope_tokens, decode_message(unpack(body, key)))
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


class SqliteRowWriter(RowWriter):
    def __init__(self, db: sqlite3.Connection, words: Words, sid: int, name: str, progress: IndexProgress) -> None:
        self._db, self._words, self._sid, self._progress = db, words, sid, progress
        self._scope_tokens = _scope_tokens(sid, name)
        self._hash = crc32(name.encode())

    def retract(self, message_id: str, seq: int) -> None:
        key = key_of(message_id)
        self._end(key, seq)
        self._db.execute("DELETE FROM context WHERE sid = ? AND message_id = ?", (self._sid, key))

    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        key, text = key_of(message.id), encode(message)
        body = pack(text, key)
        words = _search_text(self._scope_tokens, message)
        tick = max(self._progress.tick + 1, min(time, 2**_TIME_BITS) << _COUNT_BITS)
        doc = _doc(tick, self._hash) if words else None
        # Nearly always both the id and the doc are new, and the unique indexes say so without a query.
        if not self._db.execute(_ADD_IF_NEW, (self._sid, key, 1, place, seq, doc, len(text), body)).rowcount:
            version, held = self._end(key, seq)
            doc = self._free_doc(tick) if words else None
            place = place if held is None else held
            self._db.execute(_ADD, (self._sid, key, version + 1, place, seq, doc, len(text), body))
        if doc:
            self._progress.tick = doc >> _HASH_BITS
            self._words.add(doc, words)
        if self._progress.context_seq >= 0:
            self._db.execute("UPDATE context SET body = ? WHERE sid = ? AND message_id = ?", (body, self._sid, key))

    def _end(self, key: Key, seq: int) -> tuple[int, int | None]:
        """Take a message out of the history. Returns its highest version, and its place if it had one."""
        latest = self._db.execute(
            "SELECT id, version, place, until, doc FROM messages WHERE sid = ? AND message_id = ?"
            " ORDER BY version DESC LIMIT 1",
            (self._sid, key),
        ).fetchone()
        if latest is None:
            return 0, None
        row, version, place, until, doc = latest
        if until is not None:
            return version, None
        if doc:
            (body,) = self._db.execute("SELECT body FROM messages WHERE id = ?", (row,)).fetchone()
            self._words.remove(doc, self._scope_tokens, body, key)
        self._db.execute("UPDATE messages SET until = ?, doc = NULL WHERE id = ?", (seq, row))
        self._progress.edited_seq = seq
        return version, place

    def retract_all(self, seq: int) -> None:
        _forget_words(self._db, self._words, self._sid, self._scope_tokens)
        ended = self._db.execute(
            "UPDATE messages INDEXED BY messages_current SET until = ?, doc = NULL WHERE sid = ? AND until IS NULL",
            (seq, self._sid),
        )
        if ended.rowcount:
            self._progress.edited_seq = seq
        self._db.execute("INSERT INTO replacements VALUES (?, ?)", (self._sid, seq))

    def set_context(self, seq: int, messages: list[Message]) -> None:
        self._progress.context_seq = seq
        self._db.execute("DELETE FROM context WHERE sid = ?", (self._sid,))
        self._db.executemany(
            "INSERT INTO context (sid, message_id, body) VALUES (?, ?, ?)",
            ((self._sid, (key := key_of(message.id)), pack(encode(message), key)) for message in messages),
        )

    def keep_op(self, op: Object, seq: int) -> None:
        number = self._progress.ops = self._progress.ops + 1
        self._db.execute("INSERT INTO ops VALUES (?, ?, ?)", (self._sid, number, encode(op)))
        if number > OPS_KEPT:
            self._db.execute("DELETE FROM ops WHERE sid = ? AND number = ?", (self._sid, number - OPS_KEPT))

    def _free_doc(self, tick: int) -> int:
        mix, tries = self._hash, 0
        while True:
            doc = _doc(tick, mix)
            if not self._db.execute("SELECT 1 FROM messages WHERE doc = ?", (doc,)).fetchone():
                return doc
            # Another session wrote in the same instant. Steps grow, in case very many did.
            mix, tries = crc32(b"%d" % self._sid, mix), tries + 1
            tick += (mix >> _HASH_BITS) % 2 ** min(tries, 16)


def _doc(tick: int, mix: int) -> int:
    return tick << _HASH_BITS | mix & (1 << _HASH_BITS) - 1


def drop_session(db: sqlite3.Connection, words: Words, name: str) -> None:
    """Remove all rows of the session with this name, if it has any."""
    for (sid,) in db.execute("SELECT sid FROM sessions WHERE name = ?", (name,)).fetchall():
        _forget_words(db, words, sid, _scope_tokens(sid, name))
        for table in ("messages", "replacements", "context", "waypoints", "ops", "facets", "sessions"):
            db.execute(f"DELETE FROM {table} WHERE sid = ?", (sid,))


def _forget_words(db: sqlite3.Connection, words: Words, sid: int, scope_tokens: str) -> None:
    current = "SELECT doc, body, message_id FROM messages INDEXED BY messages_current WHERE sid = ? AND until IS NULL"
    for doc, body, key in db.execute(current, (sid,)):
        if doc:
            words.remove(doc, scope_tokens, body, key)


def _scope_tokens(sid: int, name: str) -> str:
    return f"{session_token(sid)} {owner_token(scope_of_name(name))}"


def _search_text(scope_tokens: str, message: Message) -> str:
    text = index_text(texts(message.content))
    return text and f"{scope_tokens} {text}"
