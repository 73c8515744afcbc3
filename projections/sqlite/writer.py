"""The cache's one writer: it reads logs and brings rows up to them, a transaction at a time. It blocks."""

import secrets
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from persistence.errors import Damaged, Unreadable
from persistence.files.folder import Folder
from persistence.files.reader import LogReader
from persistence.schema.events import encode
from persistence.schema.header import Header
from persistence.store import START, Position
from projections.folds import BUILT_IN, BUILT_IN_KEYS
from projections.folds.origin import ORIGIN
from projections.listing import Fault, listing_from_name, listing_from_states, never_blank
from projections.mark_rows import MarkFinder
from projections.packing import Corrupt, pack, unpack
from projections.registry import Saved
from projections.sqlite import layout
from projections.sqlite.earlier import find_cut, review, set_aside, was_used
from projections.sqlite.entry_rows import EntryRows
from projections.sqlite.facets import set_facets
from projections.sqlite.folding import Folding
from projections.sqlite.jobs import Job, Outcome, Report
from projections.sqlite.joining import join_small
from projections.sqlite.layout import CACHE_VERSION, IndexProgress, decode_progress, is_corruption
from projections.sqlite.rows import SqliteRowWriter
from projections.sqlite.sweep import drop_session, sweep_dropped, sweep_replaced
from projections.sqlite.usage import write_usage
from projections.sqlite.vocabulary import Vocabulary
from projections.sqlite.words import Words
from projections.type_rows import TypeRows

# A read that waits for its session to be indexed may find one transaction ahead of it, so they are kept short.
_SLICE_SECONDS = 0.1
_WAYPOINT_BYTES = 64 * 1024
_LOCK_WAIT_SECONDS = 0.25
_CHECKPOINT_TRIES = 12
_PAGES_FREED = 4096
_ADD = "INSERT INTO sessions (name, state, progress, listing, states) VALUES (?, 'current', ?, '', '')"
_CURRENT = "SELECT sid, progress, states FROM sessions WHERE name = ? AND state = 'current'"


class CacheWriter:
    def __init__(self, uri: str, folder: Folder) -> None:
        self._uri = uri
        self._folder = folder
        self._db: sqlite3.Connection | None = None
        self._vocabulary = Vocabulary()

    def run(self, jobs: list[Job], scrub: bool = False) -> Report:
        """Do jobs in order until time is up, in one transaction. If anything fails, none of it is kept."""
        try:
            db = self._db or self._connect()
            db.execute("BEGIN IMMEDIATE")
            report = Report(_epoch(db))
            db.execute("UPDATE meta SET commits = commits + 1")
            ((report.commits,),) = db.execute("SELECT commits FROM meta").fetchall()
            words = Words(db, self._vocabulary)
            deadline = time.monotonic() + _SLICE_SECONDS
            for job in jobs:
                report.outcomes.append(self._do(db, words, job, deadline))
                if time.monotonic() > deadline:
                    break
            # Sweeping gets a slice of its own, or steady writes would hold up a purge for good.
            deadline = time.monotonic() + _SLICE_SECONDS
            report.unswept = not (sweep_dropped(db, words, deadline) and sweep_replaced(db, words, deadline))
            words.flush()
            if scrub:
                self._vocabulary.renew(db)
            db.execute("COMMIT")
            if scrub:
                _scrub(db)
        except Exception as error:
            self.close()  # This rolls the transaction back.
            return Report(failure=f"{type(error).__name__}: {error}", corrupt=is_corruption(error))
        return report

    def give_back_space(self) -> None:
        """Free pages are kept for reuse while there is work. This moves only so many as takes a moment."""
        if self._db:
            with suppress(sqlite3.Error):
                self._db.executescript(f"PRAGMA incremental_vacuum({_PAGES_FREED}); PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                self._db.rollback()
            self._db.close()
            self._db, self._vocabulary = None, Vocabulary()

    def _connect(self) -> sqlite3.Connection:
        db = self._db = sqlite3.connect(
            self._uri, uri=True, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        # A page is one disk block, because SQLite notices a lost page but would read a lost half page as rows.
        db.execute("PRAGMA page_size = 4096")
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        # A power cut may lose the last transactions. The logs still have them.
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        db.executescript("PRAGMA wal_autocheckpoint = 400; PRAGMA journal_size_limit = 2000000")
        if not db.execute("SELECT 1 FROM sqlite_schema").fetchall():
            db.executescript("BEGIN IMMEDIATE;" + Path(__file__).with_name("schema.sql").read_text("utf-8"))
            db.execute("INSERT INTO meta (version, epoch) VALUES (?, ?)", (CACHE_VERSION, secrets.token_hex(8)))
            db.execute("COMMIT")
        return db

    def _do(self, db: sqlite3.Connection, words: Words, job: Job, deadline: float) -> Outcome:
        if job.size is None:
            if job.end:
                set_aside(db, job.name, beyond=job.end.seq)
            else:
                drop_session(db, job.name, "current", "earlier")
            return Outcome()
        try:
            log = LogReader(self._folder.path(job.name), job.size)
        except OSError as error:
            return Outcome(failure=str(error), missing=isinstance(error, FileNotFoundError))
        with log:
            try:
                return self._catch_up(db, words, job, log, deadline)
            except OSError as error:
                # One unreadable file must not hold up the rest, and half a frame must not be kept.
                set_aside(db, job.name)
                return Outcome(failure=str(error))

    def _catch_up(self, db: sqlite3.Connection, words: Words, job: Job, log: LogReader, deadline: float) -> Outcome:
        try:
            header = log.header()[0]
        except Damaged as error:
            set_aside(db, job.name)
            return Outcome(START, listing_from_name(job.name, Fault.of(error)))
        if not (start := _starting_point(db, words, job, log, header, deadline)):
            return Outcome(START)
        sid, progress, saved = start
        folding = Folding(job, saved)
        marks = MarkFinder(folding.states)
        if job.end is None and progress.stamp != log.stamp:
            self._folder.sync_before_reading(self._folder.path(job.name))

        began, done, fault = progress.position, True, None
        entries = EntryRows(db, words, sid, job.name, progress)
        rows, types = SqliteRowWriter(db, entries, sid, progress), TypeRows()
        try:
            for batch in join_small(log.batches(began)):
                folding.add(batch, rows.write_all(batch.events, marks.find(batch.events)))
                types.add(batch.events, batch.text_size)
                write_usage(db, sid, batch.events)
                progress.since_waypoint += batch.text_size
                if batch.end:
                    _advance(db, sid, progress, batch.end)
                    if batch.end.offset < log.frames.size and time.monotonic() > deadline:
                        done = False
                        break
        except Unreadable as error:
            fault = Fault.of(error)
        rows.write_types(types.rows)
        if done and job.end and job.end != progress.position and began != START:
            # These rows were made from bytes that are no longer in the log.
            set_aside(db, job.name)
            return Outcome(START)
        states = folding.states_at(progress.position)
        # With no logId, a whole log that differs from the earlier rows is likely another with the same id and time.
        is_another = not header.log_id and not fault and progress.position.offset == log.frames.size
        if earlier_sid := review(db, job.name, sid, began.seq, progress, is_another=is_another):
            if was_used(db, earlier_sid):
                never_blank(states)
            if done and not fault and not progress.cut:
                progress.cut = find_cut(db, sid, earlier_sid, progress.position.seq)
        else:
            progress.cut = None

        custom_states = {
            key: state for key, state in saved.items() if key not in BUILT_IN_KEYS and progress.position == began
        }
        saved = custom_states | (job.custom_states if progress.position == job.end else {}) | BUILT_IN.save(states)
        progress.stamp, progress.complete = log.stamp, done and log.stamp.size == job.size
        listing = listing_from_states(header, states, fault)
        texts = encode(progress), encode(listing)
        db.execute(
            "UPDATE sessions SET progress = ?, listing = ?, checksum = ?, states = ? WHERE sid = ?",
            (*texts, layout.row_checksum(*texts), pack(encode(saved)), sid),
        )
        set_facets(db, sid, listing)
        entries.finish(listing, ORIGIN.of(states).began_at)
        return Outcome(progress.position, listing if done else None)


def _starting_point(
    db: sqlite3.Connection, words: Words, job: Job, log: LogReader, header: Header, deadline: float
) -> tuple[int, IndexProgress, Saved] | None:
    """The session's rows if they are of this log, or else new ones. None while old ones are still being swept."""
    for sid, text, states in db.execute(_CURRENT, (job.name,)).fetchall():
        progress = decode_progress(text)
        if job.compaction and job.compaction.old_end == progress.position:
            db.execute("DELETE FROM waypoints WHERE sid = ?", (sid,))
            for waypoint in job.compaction.waypoints:
                _add_waypoint(db, sid, progress, waypoint)
        if _is_prefix(progress, header, job, log):
            return sid, progress, msgspec.json.decode(unpack(states), type=Saved)
        if progress.identity != header.identity:
            drop_session(db, job.name, "current", "earlier")
    set_aside(db, job.name)
    if not sweep_dropped(db, words, deadline, job.name):  # The new search entries will want the old ones' rowids.
        return None
    progress = IndexProgress(header.identity)
    return db.execute(_ADD, (job.name, encode(progress))).lastrowid or 0, progress, BUILT_IN.save(BUILT_IN.initial())


def _scrub(db: sqlite3.Connection) -> None:
    """Deleted text lingers in the search index's segments, in free pages and in the write-ahead log."""
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
    db.execute("VACUUM")
    if all(db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] for _ in range(_CHECKPOINT_TRIES)):
        raise TimeoutError("a reader kept the write-ahead log in use")


def _epoch(db: sqlite3.Connection) -> str:
    rows = db.execute("SELECT epoch FROM meta WHERE version = ?", (CACHE_VERSION,)).fetchall()
    if not rows:
        raise Corrupt("it is of another version")
    return str(rows[0][0])


def _is_prefix(progress: IndexProgress, header: Header, job: Job, log: LogReader) -> bool:
    if progress.identity != header.identity or progress.position.offset > log.frames.size:
        return False
    if job.recheck:
        return log.starts_with(progress.position)
    same_file = progress.stamp is not None and progress.stamp.inode == log.stamp.inode
    return (job.trusted and same_file) or progress.stamp == log.stamp or log.starts_with(progress.position)


def _advance(db: sqlite3.Connection, sid: int, progress: IndexProgress, end: Position) -> None:
    progress.position = end
    if progress.since_waypoint >= _WAYPOINT_BYTES:
        _add_waypoint(db, sid, progress, end)


def _add_waypoint(db: sqlite3.Connection, sid: int, progress: IndexProgress, end: Position) -> None:
    progress.position, progress.since_waypoint = end, 0
    db.execute("INSERT OR REPLACE INTO waypoints VALUES (?, ?, ?, ?)", (sid, end.seq, end.offset, end.crc))
