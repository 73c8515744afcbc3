"""The benchmarks still run, and still get right answers, at a tiny scale."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.bystander import rounds
from benchmarks.bystander.cases import CASES
from benchmarks.bystander.users import SECRET, User
from benchmarks.servers import PROGRAM
from tests.support import serving

pytest.importorskip("psutil")


@pytest.mark.parametrize(
    ("sections", "rows"),
    [
        ("growth,rebuild", ["First page of 50, 100 sessions", "Search 1,000 messages, rare word", "allocated blocks"]),
        ("list,open,search", ["List all 10 sessions, warm", "Oldest page of", "Search 2 sessions of 20 messages"]),
        ("replace,subscribers", ["`history.replace` of 10 messages", "none of 40 lost"]),
        ("continue", ["`history.context` of 4,000 tokens, 100 messages", "10 branches", "all in a `context/replace`"]),
        ("filters", ["Page of 50 by a rare `meta`, 100 sessions", "`workspace.list`"]),
        ("find", ["A prefix of two letters, 20 sessions", "Hits by `before`, 20 sessions"]),
        ("usage", ["`gateway.usage` of the whole store, 4 sessions", "`gateway.usage` of one session"]),
        ("disk", ["10 forks: two minutes later", "times its text"]),
        ("import,watch", ["Import 4 sessions (1 MB) until searchable", "| 2 sessions: ", "a 2 MB transcript until"]),
    ],
)
def test_a_tiny_run_prints_its_table(tmp_path, sections, rows):
    table = tiny_run(tmp_path, "--only", sections)
    assert [row for row in rows if row not in table] == []


def test_appends_are_compared_with_the_floor_and_an_earlier_release(tmp_path):
    table = tiny_run(tmp_path, "--only", "append", "--earlier", PROGRAM)
    assert (table.count("| floor: "), table.count("| earlier release: ")) == (2, 2)
    assert "| at least 1x |" in table and "| at least 0.85x |" in table


def test_the_langgraph_saver_is_compared_with_sqlite(tmp_path):
    pytest.importorskip("langgraph.checkpoint.sqlite")
    table = tiny_run(tmp_path, "--only", "langgraph")
    assert (table.count("| SQLite saver"), table.count("| decoding it")) == (5, 1)


def test_the_bystander_is_measured_on_both_back_ends(tmp_path, database):
    table = tiny_run(tmp_path, "--only", "bystander", "--case", "meta", "--database", database)
    assert "on PostgreSQL: the bystander's worst time" in table
    assert (table.count("| under 1,000 ms |"), table.count("memory after a restart")) == (2, 2)


def test_the_sections_about_postgresql_print_their_rows(tmp_path, database):
    table = tiny_run(tmp_path, "--only", "commits,space,replicas,owners", "--database", database)
    rows = "Its WAL for a chunk", "in sessions of 20", "on another replica", "Any owner of 10, in 1,000 sessions: open"
    assert [row for row in rows if row not in table] == []


def test_every_bystander_case_gets_the_answers_that_it_checks_for(tmp_path):
    with serving(tmp_path / "data", "--jwt-secret", SECRET) as gateway:
        port = int(gateway.ready["url"].rpartition(":")[2])
        (other := User(port, "bystander")).call("session.create", sessionId=rounds.SESSION)
        for number, (name, case) in enumerate(CASES.items()):
            for step in filter(None, [case.prepare, case.work]):
                step(User(port, name), 0.001)
            case.round(other, number)
        assert len(other.newest(rounds.SESSION, 100)) == len(CASES)


def test_the_operators_calls_are_measured():
    table = printed("benchmarks.owners", "--sessions", "2", "--runs", "2")
    assert "| one purge: " in table and "median of 2 interleaved runs" in table


def test_backups_are_measured():
    table = printed("benchmarks.backup", "--sessions", "2", "--runs", "1")
    assert "| Nothing is new: copied | 0 MB |" in table and "| The first: CPU | " in table


def tiny_run(work, *options):
    return printed("benchmarks", "--scale", "0.001", "--runs", "1", "--work", work, *options)


def printed(module, *options):
    command = [sys.executable, "-m", module, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
