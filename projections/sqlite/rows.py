"""Turning events into history, context and search rows, inside the writer's transaction."""

import sqlite3
from zlib import crc32

import msgspec

from persistence.events import ContextReplace, Event, HistoryReplace, LegacyImport, Retract, encode, written
from persistence.messages import Message, texts
from projections.sqlite.layout import OPS_KEPT, Progress, pack, place_at, scope_token, unpack
from projections.tokens import index_text

# A search entry's rowid is a time, a count within that millisecond, and a hash of the session's name. It comes
# from the log alone, so results keep their order through a rebuild.
_TIME_BITS, _COUNT_BITS, _HASH_BITS = 42, 8, 12
_WORDS_HELD = 4 * 2**20

_decode_message = msgspec.json.Decoder(Message).decode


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

    def remove(self, doc: int, sid: int, body: bytes) -> None:
        if self._added.pop(doc, None) is None:
            text = self._removed[doc] = _search_text(sid, _decode_message(unpack(body)))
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


class SessionRows:
    def __init__(self, db: sqlite3.Connection, words: Words, sid: int, name: str, progress: Progress) -> None:
        self._db, self._words, self._sid, self._progress = db, words, sid, progress
        self._hash = crc32(name.encode())

    def apply(self, event: Event) -> None:
        data = event.data
        if isinstance(data, HistoryReplace | LegacyImport):
            self._end_all(event.seq)
            self._set_context(-1, [])
        elif isinstance(data, ContextReplace):
            self._set_context(event.seq, data.messages)
        elif isinstance(data, Retract):
            for message_id in data.message_ids:
                self._end(message_id, event.seq)
                self._db.execute("DELETE FROM context WHERE sid = ? AND message_id = ?", (self._sid, message_id))
        for index, message in enumerate(written(data)):
            self._put(message, event, index)
        if event.op:
            self._keep_op(encode(event.op))

    def _put(self, message: Message, event: Event, index: int) -> None:
        version, place = self._end(message.id, event.seq)
        text = encode(message)
        body = pack(text)
        words = _search_text(self._sid, message)
        doc = self._next_doc(event.time) if words else None
        place = place_at(event.seq, index) if place is None else place
        self._db.execute(
            "INSERT INTO messages (sid, message_id, version, place, seq, doc, size, body) VALUES (?,?,?,?,?,?,?,?)",
            (self._sid, message.id, version + 1, place, event.seq, doc, len(text), body),
        )
        if doc:
            self._words.add(doc, words)
        if self._progress.context >= 0:
            self._db.execute(
                "UPDATE context SET body = ? WHERE sid = ? AND message_id = ?", (body, self._sid, message.id)
            )

    def _end(self, message_id: str, seq: int) -> tuple[int, int | None]:
        """Take a message out of the history. Returns its high-water mark, and its place if it had one."""
        latest = self._db.execute(
            "SELECT id, version, place, until, doc FROM messages WHERE sid = ? AND message_id = ?"
            " ORDER BY version DESC LIMIT 1",
            (self._sid, message_id),
        ).fetchone()
        if latest is None:
            return 0, None
        row, version, place, until, doc = latest
        if until is not None:
            return version, None
        if doc:
            self._words.remove(
                doc, self._sid, *self._db.execute("SELECT body FROM messages WHERE id = ?", (row,)).fetchone()
            )
        self._db.execute("UPDATE messages SET until = ?, doc = NULL WHERE id = ?", (seq, row))
        self._progress.edited = seq
        return version, place

    def _end_all(self, seq: int) -> None:
        _forget_words(self._db, self._words, self._sid)
        ended = self._db.execute(
            "UPDATE messages INDEXED BY messages_current SET until = ?, doc = NULL WHERE sid = ? AND until IS NULL",
            (seq, self._sid),
        )
        if ended.rowcount:
            self._progress.edited = seq
        self._db.execute("INSERT INTO replacements VALUES (?, ?)", (self._sid, seq))

    def _set_context(self, seq: int, messages: list[Message]) -> None:
        self._progress.context = seq
        self._db.execute("DELETE FROM context WHERE sid = ?", (self._sid,))
        self._db.executemany(
            "INSERT INTO context (sid, message_id, body) VALUES (?, ?, ?)",
            ((self._sid, message.id, pack(encode(message))) for message in messages),
        )

    def _keep_op(self, op: bytes) -> None:
        number = self._progress.ops = self._progress.ops + 1
        self._db.execute("INSERT INTO ops VALUES (?, ?, ?)", (self._sid, number, op))
        if number > OPS_KEPT:
            self._db.execute("DELETE FROM ops WHERE sid = ? AND number = ?", (self._sid, number - OPS_KEPT))

    def _next_doc(self, time: int) -> int:
        tick = max(self._progress.tick + 1, min(time, 2**_TIME_BITS) << _COUNT_BITS)
        mix, tries = self._hash, 0
        while True:
            doc: int = tick << _HASH_BITS | mix % 2**_HASH_BITS
            if not self._db.execute("SELECT 1 FROM messages WHERE doc = ?", (doc,)).fetchone():
                self._progress.tick = tick
                return doc
            # Another session wrote in the same instant. Steps grow, in case very many did.
            mix, tries = crc32(b"%d" % self._sid, mix), tries + 1
            tick += (mix >> _HASH_BITS) % 2 ** min(tries, 16)


def drop_session(db: sqlite3.Connection, words: Words, sid: int) -> None:
    _forget_words(db, words, sid)
    for table in ("messages", "replacements", "context", "waypoints", "ops", "sessions"):
        db.execute(f"DELETE FROM {table} WHERE sid = ?", (sid,))


def _forget_words(db: sqlite3.Connection, words: Words, sid: int) -> None:
    current = "SELECT doc, body FROM messages INDEXED BY messages_current WHERE sid = ? AND until IS NULL"
    for doc, body in db.execute(current, (sid,)):
        if doc:
            words.remove(doc, sid, body)


def _search_text(sid: int, message: Message) -> str:
    text = index_text(texts(message.content))
    return text and f"{scope_token(sid)} {text}"
