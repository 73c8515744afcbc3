"""Keeping a session's rows when its log no longer bears them out, because they may be the only copy of its messages.

No page or search shows these earlier rows. Only `verify` and `repair` read them.
"""

import sqlite3

from persistence.queries import queries_beside
from projections.listing import decode_listing
from projections.sqlite.layout import IndexProgress, decode_progress
from projections.sqlite.sweep import drop_session

SQL = queries_beside(__file__)


def _earlier_rows(db: sqlite3.Connection, name: str) -> tuple[int, IndexProgress] | None:
    row = db.execute("SELECT sid, progress FROM sessions WHERE name = ? AND state = 'earlier'", (name,)).fetchone()
    return (row[0], decode_progress(row[1])) if row else None


def set_aside(db: sqlite3.Connection, name: str) -> None:
    """Drop a session's current rows and keep a copy, unless a copy that goes further is kept already."""
    for sid, text in db.execute(SQL.session, {"name": name}).fetchall():
        earlier = _earlier_rows(db, name)
        if decode_progress(text).position.seq > (earlier[1].position.seq if earlier else -1):
            drop_session(db, name, "earlier")
            # The copy has no search entries, which leaves their rowids free for the rows that are made next.
            ids = {"sid": sid, "copy": db.execute(SQL.copy_session, {"sid": sid}).lastrowid}
            for copy in (SQL.copy_messages, SQL.copy_replacements, SQL.copy_context, SQL.copy_ops):
                db.execute(copy, ids)
    drop_session(db, name, "current")


def review(
    db: sqlite3.Connection, name: str, sid: int, began: int, progress: IndexProgress, *, is_another: bool
) -> bool:
    """Drop the earlier rows if they are of no more use. True if they stay, and show that the session was not blank.

    The current rows, `sid`, have just been brought forward from the seq `began`.
    """
    if not (earlier := _earlier_rows(db, name)):
        return False
    earlier_sid, had = earlier
    passed = began < had.position.seq <= progress.position.seq
    missing = passed and db.execute(SQL.first_missing, {"sid": sid, "earlier": earlier_sid}).fetchone()[0] is not None
    if (passed and not missing) or is_another or had.identity != progress.identity:
        drop_session(db, name, "earlier")
        return False
    (listing,) = db.execute("SELECT listing FROM sessions WHERE sid = ?", (earlier_sid,)).fetchone()
    return decode_listing(listing).blank is False
