"""Whatever happens to the cache, the gateway starts, takes writes, and comes to the answers that the logs give."""

import asyncio
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tests.support import message, turn
from tests.torture.invariants import answers, check_against_rebuild
from tests.torture.scale import sized

WORDS = ("common", "w3", "s1", "late")
SECTOR = 4096
LOCKER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=30)
db.executescript(f"PRAGMA locking_mode = {sys.argv[2]}; BEGIN EXCLUSIVE")
print("locked", flush=True)
sys.stdin.read()
"""


def database(host):
    return host.data / "cache" / "index.sqlite"


@pytest.fixture
async def filled(cold):
    for name in ("s0", "s1", "s2"):
        turns = [turn(n + 1, message(f"{name}-{n}", f"common {name} w{n % 7} only{n}")) for n in range(150)]
        cold.seed(name, *turns)
    await cold.start()
    await cold.settle()
    return cold


async def add(host, id, session="s0"):
    await host.call("history.append", sessionId=session, messages=[message(id, "late")], opId=id)


@pytest.mark.parametrize(("mode", "at_start"), [("NORMAL", False), ("NORMAL", True), ("EXCLUSIVE", True)])
async def test_a_cache_locked_by_another_process_holds_up_no_write_or_read(filled, tally, mode, at_start):
    if at_start:
        await filled.stop()
    added, pipe = [], subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", LOCKER, database(filled), mode], stdin=pipe, stdout=pipe) as locker:
        assert locker.stdout.readline().strip() == b"locked"
        release = time.monotonic() + sized(0, 10)
        async with asyncio.timeout(40):  # The lock outlasts this block, so a call that waited for it would never end.
            if at_start:
                await filled.start()
            while not added or time.monotonic() < release:
                added.append(f"late{len(added)}")
                await add(filled, added[-1])
                assert (await filled.ids("s0"))[150:] == added
                assert len(await filled.rows(hideBlank=True)) == 3
                assert (await filled.call("session.search", query="late"))["pending"]
    assert sorted(await filled.search("late", limit=1000)) == sorted(added)
    await check_against_rebuild(filled, WORDS)
    tally("caches locked by another process", 1)


@pytest.mark.parametrize("seed", range(sized(1, 4)))
async def test_a_cache_ruined_in_the_middle_heals_when_a_query_meets_it(filled, tally, seed):
    expected, chance, count = await answers(filled, WORDS), random.Random(seed), sized(6, 15)
    await filled.stop()
    sound = database(filled).read_bytes()
    for at in chance.sample(range(SECTOR, len(sound), SECTOR), count):
        junk = chance.choice([bytes(SECTOR), chance.randbytes(SECTOR)])
        database(filled).write_bytes(sound[:at] + junk + sound[at + SECTOR :])
        await filled.start()
        async with asyncio.timeout(30):
            if chance.random() < 0.5:
                assert sorted(await filled.search("common", limit=1000)) == expected[2]["common"], at
            assert await answers(filled, WORDS) == expected, at
        await filled.stop()
    tally("caches ruined in the middle", count)


@pytest.mark.parametrize("within", [None, "s1"])
async def test_a_search_that_meets_ruin_heals_it(filled, within):
    await filled.stop()
    with closing(sqlite3.connect(database(filled))) as db:
        ((page, size),) = db.execute(
            "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'words_data'"
        )
    with database(filled).open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    await filled.start()
    assert (await filled.call("gateway.status"))["pending"] == 0
    async with asyncio.timeout(30):
        assert await filled.search("s1 only9", sessionId=within) == ["s1-9"]


@pytest.mark.parametrize(("old", "new"), [(b'["s1"', b'["s7"'), (b"common s1", b"cOmmon s1")], ids=["id", "title"])
async def test_a_changed_letter_in_a_list_row_is_not_believed(filled, old, new):
    expected = await filled.rows()
    await filled.stop()
    with closing(sqlite3.connect(database(filled))) as db, db:
        ((row,),) = db.execute("SELECT listing FROM sessions WHERE name = 's1'")
        assert old[1:] in row
        db.execute("UPDATE sessions SET listing = ? WHERE name = 's1'", (row.replace(old[1:], new[1:]),))
    await filled.start()
    await filled.settle()
    assert await filled.rows() == expected


@pytest.mark.parametrize("when", ["stopped", "then search", "then write", "then read"])
async def test_an_older_backup_of_the_cache_is_not_believed(filled, tmp_path, tally, when):
    await filled.call("session.update", sessionId="s0", archived=True)
    await filled.stop()
    shutil.copytree(filled.data / "cache", tmp_path / "backup")
    await filled.start()
    await filled.call("session.update", sessionId="s0", archived=False)
    await filled.call("history.retract", sessionId="s0", messageIds=["s0-3"])
    await add(filled, "late")
    for session in ("s1", "s2"):
        await filled.call("session.delete", sessionId=session)
    await filled.new("s2", message("reborn", "common"))
    expected = await answers(filled, WORDS)

    # A gateway that has been idle for a minute has let go of its worker.
    await (filled.stop() if when == "stopped" else filled.gateway.index.cache.close())
    shutil.rmtree(filled.data / "cache")
    shutil.copytree(tmp_path / "backup", filled.data / "cache")
    async with asyncio.timeout(30):
        if when == "stopped":
            await filled.start()
            assert (await filled.rows(hideBlank=True)).keys() == {"s0", "s2"}
        if when == "then search":
            assert await filled.search("late") == ["late"]
        if when == "then write":
            for pinned in (True, False) * 4:
                await filled.call("session.update", sessionId="s2", pinned=pinned)
                await filled.ids("s2")
                await filled.gateway.index.indexer.flush("", 30)
            assert await filled.search("late") == ["late"]
        await add(filled, "late")  # A retry, which the backup knows nothing of.
        assert await answers(filled, WORDS) == expected
    tally("older caches put back", 1)
