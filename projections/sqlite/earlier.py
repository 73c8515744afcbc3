"""Keeping a session's rows when its log no longer bears them out, because they may be the only copy of its messages.

No page or search shows these earlier rows, though a page marks where they are missing. `repair` puts them back.
"""

import sqlite3

from persistence.queries import queries_beside
from persistence.schema.gaps import Gap
from projections.listing import decode_listing
from projections.sqlite.layout import IndexProgress, decode_progress
from projections.sqlite.sweep import drop_session

SQL = queries_beside(__file__)


def _earlier_rows(db: sqlite3.Connection, name: str) -> tuple[int, IndexProgress] | None:
    row = db.execute("SELECT sid, progress FROM sessions WHERE name = ? AND state = 'earlier'", (name,)).fetchone()
    return (row[0], decode_progress(row[1])) if row else None


def set_aside(db: sqlite3.Connection, name: str, beyond: int = -1) -> None:
    """Drop a session's current rows. Keep a copy if they go beyond that seq, and beyond any copy that is kept."""
    for sid, text in db.execute(SQL.session, {"name": name}).fetchall():
        earlier = _earlier_rows(db, name)
        if decode_progress(text).position.seq > max(beyond, earlier[1].position.seq if earlier else -1):
            drop_session(db, name, "earlier")
            # The copy has no search entries, which leaves their rowids free for the rows that are made next.
            ids = {"sid": sid, "copy": db.execute(SQL.copy_session, {"sid": sid}).lastrowid}
            for copy in (
                SQL.copy_messages,
                SQL.copy_replacements,
                SQL.copy_context,
                SQL.copy_ops,
                SQL.copy_annotations,
            ):
                db.execute(copy, ids)
    drop_session(db, name, "current")


def review(
    db: sqlite3.Connection, name: str, sid: int, began: int, progress: IndexProgress, *, is_another: bool
) -> int | None:
    """Drop the earlier rows if they are of no more use. If they stay, returns their sid.

    The current rows, `sid`, have just been brought forward from the seq `began`.
    """
    if not (earlier := _earlier_rows(db, name)):
        return None
    earlier_sid, had = earlier
    passed = began < had.position.seq <= progress.position.seq
    missing = passed and db.execute(SQL.first_missing, {"sid": sid, "earlier": earlier_sid}).fetchone()[0] is not None
    if (passed and not missing) or is_another or had.identity != progress.identity:
        drop_session(db, name, "earlier")
        return None
    return earlier_sid


def was_used(db: sqlite3.Connection, sid: int) -> bool:
    (listing,) = db.execute("SELECT listing FROM sessions WHERE sid = ?", (sid,)).fetchone()
    return decode_listing(listing).blank is False


def find_cut(db: sqlite3.Connection, sid: int, earlier_sid: int, last_seq: int) -> tuple[int, Gap]:
    """The seq at which a sound log parts from its earlier rows, and the gap for pages to show there."""
    ((missing,),) = db.execute(SQL.first_missing, {"sid": sid, "earlier": earlier_sid}).fetchall()
    seq = last_seq + 1 if missing is None else min(missing, last_seq + 1)
    query = "SELECT count(*) FROM messages WHERE sid = ? AND until IS NULL AND seq >= ?"
    return seq, Gap(db.execute(query, (earlier_sid, seq)).fetchone()[0], repairable=True)
