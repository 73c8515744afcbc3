"""What macOS and Windows do differently, played by a disk on this system."""

import asyncio
import errno
import os
import secrets
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from persistence.errors import Gone, StorageError
from persistence.files import disk, sharing
from persistence.files.reader import LogReader
from tests.persistence.disks import WindowsDisk
from tests.support import message, turn, until


@pytest.fixture
def mac(monkeypatch):
    """Its F_FULLFSYNC fails with `error`, and it counts plain syncs."""

    def fcntl(fd, command):
        raise OSError(mac.error, os.strerror(mac.error))

    def fsync(fd):
        mac.syncs += 1
        real_fsync(fd)

    mac, real_fsync = SimpleNamespace(error=errno.ENOTSUP, syncs=0), os.fsync
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(disk, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC=51), raising=False)
    monkeypatch.setattr(os, "fsync", fsync)
    return mac


async def test_a_share_with_no_full_sync_gets_a_plain_one_but_an_io_error_is_reported(mac, host):
    await host.new("s")
    for mac.error in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
        before = mac.syncs
        await host.call("history.append", sessionId="s", messages=[message(f"m{mac.error}")])
        assert mac.syncs > before
    mac.error = errno.EIO
    with pytest.raises(StorageError, match=os.strerror(errno.EIO)):
        await host.call("history.append", sessionId="s", messages=[message("lost")])


@pytest.fixture
async def windows(cold, monkeypatch):
    monkeypatch.setattr(sharing, "_OPEN_FILES_ARE_STUCK", True)
    texts = [secrets.token_hex(2000) for _ in range(3)]  # Repeating them makes a compaction worthwhile.
    cold.seed("s", *(turn(n, message(f"m{n}", texts[n % 3])) for n in range(1, 200)))
    cold.disk = WindowsDisk()
    return await cold.start(disk=cold.disk)


MOVES = [("session.delete", {}), ("session.delete", {"purge": True}), ("session.compact", {"upgrade": True})]


@pytest.mark.parametrize(("method", "params"), MOVES)
async def test_a_stalled_reader_does_not_keep_a_log_in_place(windows, method, params):
    log = await windows.gateway.store.find("s")
    async with aclosing(log.read()) as batches:
        await anext(batches)
        await windows.call(method, sessionId="s", **params)
        with pytest.raises(Gone):
            async for _ in batches:
                pass


@pytest.mark.parametrize(("method", "params"), MOVES)
async def test_a_log_is_moved_once_another_program_lets_go_of_it(windows, method, params):
    log = await windows.gateway.store.find("s")
    with windows.path("s").open("rb"):
        moving = asyncio.create_task(windows.call(method, sessionId="s", **params))
        await until(lambda: windows.disk.refusals > 1 or moving.done())
    await moving
    assert log.gone


async def test_a_stalled_reader_goes_on_after_a_compaction(windows):
    log = await windows.gateway.store.find("s")
    async with aclosing(log.read()) as batches:
        await anext(batches)
        assert (await windows.call("session.compact", sessionId="s"))["skipped"] is None
        assert [event.seq async for batch in batches for event in batch.events] == list(range(3 * 199))


async def test_a_log_that_stays_in_use_is_kept_and_the_cause_is_given(windows, monkeypatch):
    monkeypatch.setattr(sharing, "_WAIT_SECONDS", 0.05)
    with windows.path("s").open("rb"), pytest.raises(StorageError, match="used by another process"):
        await windows.call("session.delete", sessionId="s")
    assert len(await windows.events("s")) == 3 * 199


async def test_a_reader_never_goes_on_in_the_file_that_took_its_logs_place(windows):
    with LogReader(windows.path("s")) as reader:
        next(batches := reader.batches())
        await windows.call("session.compact", sessionId="s")
        with pytest.raises(FileNotFoundError):
            list(batches)
