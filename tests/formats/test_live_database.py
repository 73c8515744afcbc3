import sqlite3
from contextlib import closing

import pytest

from gateway.formats.live_database import LiveDatabase
from gateway.formats.source_file import SourceFile
from gateway.formats.stamps import stamp_of


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a #1 100%.db"


@pytest.fixture
def writer(path):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as writer:
        writer.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE a (n); INSERT INTO a VALUES (1); CREATE TABLE b (n); INSERT INTO b VALUES (1);""")
        yield writer


@pytest.fixture
def database(path, writer):
    with closing(LiveDatabase(SourceFile(path))) as database:
        yield database


@pytest.mark.parametrize("state", ["all in the log", "log copied", "log empty", "no log", "log but no shared index"])
def test_it_sees_every_commit_and_touches_no_file(path, writer, database, state):
    if state in ("log copied", "log empty"):
        writer.execute(f"PRAGMA wal_checkpoint({'TRUNCATE' if state == 'log empty' else 'FULL'})")
    elif state == "no log":
        writer.close()
    elif state == "log but no shared index":
        files = {each: each.read_bytes() for each in (path, path.with_suffix(".db-wal"))}
        writer.close()
        for each, content in files.items():
            each.write_bytes(content)
    before = {each: stamp_of(each) for each in [path.parent, *path.parent.iterdir()]}
    assert database.query("SELECT n FROM a") == [(1,)]
    database.close()
    assert {each: stamp_of(each) for each in [path.parent, *path.parent.iterdir()]} == before


def test_it_neither_waits_for_the_writer_nor_sees_its_open_transaction(writer, database):
    writer.executescript("PRAGMA cache_size = 1; BEGIN EXCLUSIVE; UPDATE a SET n = zeroblob(200000)")
    assert database.query("SELECT n FROM a") == [(1,)]


def test_it_does_not_hold_up_a_checkpoint_or_mix_pages_from_before_and_after_one(writer, database):
    assert database.query("SELECT n FROM a") == [(1,)]
    writer.executescript("BEGIN; UPDATE a SET n = 2; UPDATE b SET n = 2; COMMIT")
    assert writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    assert database.query("SELECT a.n, b.n FROM a, b") == [(2, 2)]
