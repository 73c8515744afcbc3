"""Writing the table `marks`, inside the writer's transaction."""

import sqlite3

from persistence.queries import queries_beside
from projections.mark_rows import SUMMARY_BYTES, Kind, NewMark
from projections.packing import key_of, pack

SQL = queries_beside(__file__)


def write_mark(db: sqlite3.Connection, sid: int, mark: NewMark) -> None:
    """The rows of messages must have come as far as the mark's event, and no further."""
    for key, written_at in db.execute(SQL.last_message, {"sid": sid}).fetchall():
        kind: Kind | None = mark.kind
        if written_at < mark.turn_start:
            removed = db.execute(SQL.removed_since, {"sid": sid, "seq": mark.turn_start}).fetchone()
            kind = None if removed else mark.kind_if_empty
        if kind is not None:
            row = sid, key, kind, mark.seq, pack(mark.body), pack(_summary(db, sid, mark))
            db.execute("INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?)", row)


def _summary(db: sqlite3.Connection, sid: int, mark: NewMark) -> bytes:
    summary = b""
    for id, text in zip(mark.summary_ids, mark.summary_texts, strict=True):
        if len(summary) >= SUMMARY_BYTES:
            break
        if not db.execute(SQL.is_in_history, {"sid": sid, "message_id": key_of(id.decode())}).fetchone():
            summary += text
    return summary
