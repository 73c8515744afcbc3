"""Appends of many logs that are made in one turn of the event loop."""

import asyncio
import random
import threading
from contextlib import closing

import pytest

from persistence.errors import StorageError
from persistence.files.folder import Folder
from persistence.files.pools import Pools
from persistence.files.scan import clean_up
from persistence.frames import FRAME_BYTES
from tests.persistence.disks import WatchedDisk
from tests.persistence.test_folder import append, create, line, titles
from tests.support import until

NAMES = [f"s{number}" for number in range(8)]


class Logs:
    def __init__(self, pools):
        self.pools, self.folder, self.disk = pools, pools.folder, pools.folder.disk
        self.ends = {name: append(self.folder, create(self.folder, name), "second", name) for name in NAMES}
        self.disk.steps.clear()

    def append(self, name, title="third"):
        return self.pools.write_in_two_steps(self.folder.begin_append, name, self.ends[name], line(2, title), 2)


@pytest.fixture
async def logs(tmp_path):
    """The pool is at work on something else, so that not even the first append goes alone."""
    clean_up(folder := Folder(tmp_path, WatchedDisk()))
    with closing(Pools(folder)) as pools:
        pools.write((other := threading.Event()).wait)
        yield Logs(pools)
        other.set()
    assert not folder.disk.handles


async def test_all_are_written_before_any_is_synced_and_their_syncs_overlap(logs):
    all_syncing, sync = threading.Barrier(len(NAMES), timeout=30), logs.disk.sync
    logs.disk.sync = lambda fd: (all_syncing.wait(), sync(fd))
    ends = await asyncio.gather(*map(logs.append, NAMES))
    assert logs.disk.steps == ["write"] * len(NAMES) + ["sync"] * len(NAMES)
    assert [end.offset for end in ends] == [logs.folder.path(name).stat().st_size for name in NAMES]


@pytest.mark.parametrize("step", ["write", "sync"])
async def test_one_that_fails_is_taken_back_and_fails_no_other(logs, step):
    logs.disk.failures[step] = 1
    outcomes = await asyncio.gather(*map(logs.append, NAMES), return_exceptions=True)
    (failed,) = (name for name, outcome in zip(NAMES, outcomes, strict=True) if isinstance(outcome, StorageError))
    assert [titles(logs.folder, name)[2:] for name in NAMES] == [[] if name == failed else ["third"] for name in NAMES]
    await logs.append(failed)
    assert titles(logs.folder, failed) == ["first", "second", "third"]


async def test_a_large_commit_holds_up_no_small_one(logs):
    release, write = threading.Event(), logs.disk.write

    def slow_if_large(fd, data):
        assert len(data) < FRAME_BYTES // 2 or release.wait(30)
        return write(fd, data)

    logs.disk.write = slow_if_large
    large = logs.append(NAMES[0], random.Random(0).randbytes(FRAME_BYTES).hex())
    await asyncio.gather(*map(logs.append, NAMES[1:]))
    assert not large.done()
    release.set()
    assert (await large).seq == 2


async def test_one_slow_sync_holds_up_no_other(logs):
    release, first, sync = threading.Event(), threading.Lock(), logs.disk.sync

    def slow_once(fd):
        assert not first.acquire(blocking=False) or release.wait(30)
        sync(fd)

    logs.disk.sync = slow_once
    appends = list(map(logs.append, NAMES))
    await until(lambda: sum(one.done() for one in appends) == len(NAMES) - 1)
    release.set()
    assert {end.seq for end in await asyncio.gather(*appends)} == {2}


async def test_closing_waits_for_both_steps(tmp_path):
    clean_up(folder := Folder(tmp_path, WatchedDisk()))
    with closing(Pools(folder)) as pools:
        logs = Logs(pools)
        appends = list(map(logs.append, NAMES))
    assert folder.disk.steps.count("sync") == len(NAMES)
    assert {end.seq for end in await asyncio.gather(*appends)} == {2}
