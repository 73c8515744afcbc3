"""Removing rows in two steps: they are hidden at once, and swept away a slice at a time.

A search entry can only be removed by making its tokens again, so a long history would otherwise hold up all indexing.
"""

import sqlite3
import time

from projections.sqlite.entry_rows import StoredEntries
from projections.sqlite.words import Words

_ROWS_AT_ONCE = 1000
_OTHER_TABLES = (
    "replacements",
    "branches",
    "marks",
    "annotations",
    "event_types",
    "context",
    "waypoints",
    "ops",
    "usage",
    "facets",
    "spans",
    "sessions",
)


def drop_session(db: sqlite3.Connection, name: str, *states: str) -> None:
    """Hide a session's rows from every reader, if it has any in these states."""
    db.executemany("UPDATE sessions SET state = 'dropped' WHERE name = ? AND state = ?", [(name, s) for s in states])


def sweep_dropped(db: sqlite3.Connection, words: Words, deadline: float, name: str | None = None) -> bool:
    """Delete the rows of dropped sessions, or of those with one name. False if the time ran out first."""
    dropped = "SELECT sid, name FROM sessions INDEXED BY sessions_dropped WHERE state = 'dropped'"
    found = db.execute(f"{dropped} AND name = ?", (name,)) if name else db.execute(dropped)
    for sid, name in found.fetchall():
        entries = StoredEntries(db, words, sid, name)
        some = "SELECT id FROM messages WHERE sid = ? LIMIT ?"
        while rows := db.execute(some, (sid, _ROWS_AT_ONCE)).fetchall():
            for (row,) in rows:
                _remove_entry(db, entries, row)
                db.execute("DELETE FROM messages WHERE id = ?", (row,))
                if time.monotonic() > deadline:
                    return False
        entries.remove_summaries()
        entries.remove_title()
        for table in _OTHER_TABLES:
            db.execute(f"DELETE FROM {table} WHERE sid = ?", (sid,))
    return True


def sweep_replaced(db: sqlite3.Connection, words: Words, deadline: float) -> bool:
    """Remove the search entries of histories that were replaced. False if the time ran out first."""
    some = (
        "SELECT id, sid, name FROM messages INDEXED BY messages_unswept JOIN sessions USING (sid)"
        " WHERE until IS NOT NULL AND doc IS NOT NULL LIMIT ?"
    )
    while rows := db.execute(some, (_ROWS_AT_ONCE,)).fetchall():
        for row, sid, name in rows:
            _remove_entry(db, StoredEntries(db, words, sid, name), row)
            db.execute("UPDATE messages SET doc = NULL WHERE id = ?", (row,))
            if time.monotonic() > deadline:
                return False
    return True


def _remove_entry(db: sqlite3.Connection, entries: StoredEntries, row: int) -> None:
    entry = "SELECT doc, body, message_id FROM messages WHERE id = ? AND doc IS NOT NULL"
    for doc, body, key in db.execute(entry, (row,)).fetchall():
        entries.remove_message(doc, body, key)
