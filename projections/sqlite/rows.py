"""Turning events into history, context and search rows, inside the writer's transaction."""

import sqlite3
from collections.abc import Mapping, Sequence

from persistence.queries import queries_beside
from persistence.schema.deltas import Source
from persistence.schema.events import Event, encode
from persistence.schema.messages import Message
from persistence.schema.shapes import Object
from projections.history_rows import OPS_KEPT, LastReplacement, RowWriter, annotation_rows, removal_by, write_rows
from projections.mark_rows import NewMark
from projections.packing import Key, key_of, pack
from projections.search.entries import time_of
from projections.search.parts import may_be_summaries, passages
from projections.sqlite.entry_rows import EntryRows
from projections.sqlite.layout import IndexProgress
from projections.sqlite.marks import write_mark
from projections.type_rows import TypeRow

SQL = queries_beside(__file__)

_ADD = """INSERT INTO messages
    (sid, message_id, version, place, seq, deltas, doc, time, size, is_system, is_prompt, body)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_ADD_IF_NEW = _ADD.replace("INSERT", "INSERT OR IGNORE")


class SqliteRowWriter(RowWriter):
    def __init__(self, db: sqlite3.Connection, entries: EntryRows, sid: int, progress: IndexProgress) -> None:
        self._db, self._entries, self._sid, self._progress = db, entries, sid, progress
        self._ended = 0

    def write_all(self, events: Sequence[Event], marks: Sequence[NewMark]) -> list[int]:
        """Returns how many of the history's messages each event overwrites or retracts by their ids."""
        by_seq, ended = {mark.seq: mark for mark in marks}, []
        for event in events:
            ended.append(self._write(event))
            if event.seq in by_seq:
                write_mark(self._db, self._sid, by_seq[event.seq])
        for id, seq, body in annotation_rows(events):
            self._db.execute("INSERT INTO annotations VALUES (?, ?, ?, ?)", (self._sid, key_of(id), seq, pack(body)))
            self._progress.is_annotated = True
        return ended

    def write_types(self, rows: Sequence[TypeRow]) -> None:
        self._db.executemany(SQL.add_event_type, [(self._sid, *row) for row in rows])

    def _write(self, event: Event) -> int:
        self._ended = 0
        write_rows(event, self)
        if self._progress.edited_seq == event.seq and (removal := removal_by(event)):
            self._db.execute(SQL.add_branch, {"sid": self._sid, **removal._asdict()})
        return self._ended

    def retract(self, message_id: str, seq: int) -> None:
        key = key_of(message_id)
        self._end(key, seq)
        if self._db.execute("DELETE FROM context WHERE sid = ? AND message_id = ?", (self._sid, key)).rowcount:
            self._entries.remove_summary(key)

    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        key, text = key_of(message.id), encode(message)
        body, is_system = pack(text, key), message.role == "system"
        words = self._entries.texts(passages(message))
        doc = self._entries.likely_doc(time) if words else None
        # Nearly always both the id and the doc are new, and the unique indexes say so without a query.
        deltas, rest = self._progress.deltas, (time_of(message, time), len(text), is_system, message.is_prompt, body)
        if not self._db.execute(_ADD_IF_NEW, (self._sid, key, 1, place, seq, deltas, doc, *rest)).rowcount:
            version, held = self._end(key, seq)
            doc = self._entries.free_doc(time) if words else None
            place = place if held is None else held
            self._db.execute(_ADD, (self._sid, key, version + 1, place, seq, deltas, doc, *rest))
        if doc:
            self._entries.add(doc, words, time_of(message, time))
        if self._progress.context_seq >= 0:
            edit = "UPDATE context SET size = ?, is_system = ?, body = ? WHERE sid = ? AND message_id = ?"
            if self._db.execute(edit, (len(text), is_system, body, self._sid, key)).rowcount:
                self._entries.remove_summary(key)

    def _end(self, key: Key, seq: int) -> tuple[int, int | None]:
        """Take a message out of the history. Returns its highest version, and its place if it had one."""
        latest = self._db.execute(
            "SELECT id, version - deltas, place, until, doc FROM messages WHERE sid = ? AND message_id = ?"
            " ORDER BY version DESC LIMIT 1",
            (self._sid, key),
        ).fetchone()
        if latest is None:
            return 0, None
        row, version, place, until, doc = latest
        if self._progress.deltas:
            replaced = self._db.execute(SQL.last_replacement, {"sid": self._sid, "seq": (until or seq) - 1}).fetchone()
            version += LastReplacement(*replaced or ()).deltas
        if until is not None:
            return version, None
        if doc:
            (body,) = self._db.execute("SELECT body FROM messages WHERE id = ?", (row,)).fetchone()
            self._entries.remove_message(doc, body, key)
        self._db.execute("UPDATE messages SET until = ?, doc = NULL WHERE id = ?", (seq, row))
        self._progress.edited_seq = seq
        self._ended += 1
        return version, place

    def replace_all(self, seq: int, kept: Mapping[str, Source], first_place: int) -> None:
        places = {source.place for source in kept.values()}
        current = "SELECT id, place FROM messages INDEXED BY messages_current WHERE sid = ? AND until IS NULL"
        if ended := [(seq, row) for row, place in self._db.execute(current, (self._sid,)) if place not in places]:
            # The rows keep their `doc`, by which `sweep_replaced` finds their search entries later.
            self._db.executemany("UPDATE messages SET until = ? WHERE id = ?", ended)
            self._progress.edited_seq = seq
        self._progress.deltas += bool(kept)
        replacement = self._sid, seq, self._progress.deltas, first_place
        self._db.execute("INSERT INTO replacements VALUES (?, ?, ?, ?)", replacement)

    def set_context(self, seq: int, time: int, messages: list[Message]) -> None:
        self._progress.context_seq = seq
        self._db.execute("DELETE FROM context WHERE sid = ?", (self._sid,))
        self._entries.remove_summaries()
        for message in messages:
            key, text = key_of(message.id), encode(message)
            row = self._sid, key, len(text), message.role == "system", pack(text, key)
            self._db.execute("INSERT INTO context (sid, message_id, size, is_system, body) VALUES (?, ?, ?, ?, ?)", row)
        for message in may_be_summaries(messages):
            key = key_of(message.id)
            if not self._db.execute(SQL.is_in_history, {"sid": self._sid, "message_id": key}).fetchone():
                self._entries.add_summary(message, key, time)

    def keep_op(self, op: Object, seq: int) -> None:
        number = self._progress.ops = self._progress.ops + 1
        self._db.execute("INSERT INTO ops VALUES (?, ?, ?)", (self._sid, number, encode(op)))
        if number > OPS_KEPT:
            self._db.execute("DELETE FROM ops WHERE sid = ? AND number = ?", (self._sid, number - OPS_KEPT))
