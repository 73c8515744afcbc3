"""Fail each disk operation of every kind of write in turn: once, and from there on, which fails the rollback too."""

import errno
import os
import threading
from itertools import count

import pytest

from persistence.errors import SessionError, StorageError
from persistence.files.folder import Folder
from tests.support import Host, frame, message, until
from tests.torture.invariants import check_against_rebuild
from tests.torture.power import Platter, RecordingDisk, logs_in
from tests.torture.scale import sized

ERRORS = [errno.ENOSPC, errno.EIO, errno.EROFS, errno.EMFILE]
STEPS = ["create", "open", "write", "sync", "truncate", "rename", "remove", "make_folder", "sync_folder"]
APPEND = "history.append", {"messages": [message("new")], "opId": "op"}
CALLS = {
    "create": ("session.create", {}),
    "import": ("session.import", {"source": {"kind": "test"}, "messages": [message("new")]}),
    "append": APPEND,
    "tail recovery": APPEND,
    "fork": ("session.fork", {}),
    "delete": ("session.delete", {}),
    "restore": ("session.restore", {}),
    "purge": ("session.delete", {"purge": True}),
    "repair": ("session.repair", {}),
    "compact": ("session.compact", {}),
}
OLD = ["m0", "m1", "m2"]


class FailingDisk(RecordingDisk):
    """Every write is a short one."""

    def __init__(self, data):
        super().__init__(data)
        self._platter, self._played = Platter(), 0
        self.fail(None)
        for step in STEPS:
            setattr(self, step, self._guarded(getattr(self, step)))

    def fail(self, at, error=errno.EIO, *, lasting=False):
        self._left, self._error, self._lasting, self.failed = at, error, lasting, False

    def write(self, fd, data):
        return super().write(fd, data[: max(100, len(data) // 2)])

    def _guarded(self, step):
        def guarded(*args):
            due = False
            # The indexer's steps come at no fixed place among the call's, so they are not counted.
            if self._left is not None and threading.current_thread().name in ("log-write", "log-upkeep"):
                due, self._left = self._left == 0, self._left - 1
            if due or (self.failed and self._lasting):
                self.failed = True
                raise OSError(self._error, os.strerror(self._error))
            return step(*args)

        return guarded

    def assert_durable(self):
        for one in self.records[self._played :]:
            self._platter.play(*one)
            self._played += 1
        assert logs_in(next(self._platter.images())) == logs_in(self._platter.present())


@pytest.fixture
async def host(tmp_path):
    host = Host(tmp_path)
    host.disk = FailingDisk(tmp_path)
    yield await host.start(disk=host.disk)
    await host.stop()


async def prepare(host, kind, name):
    if kind in ("create", "import"):
        return
    await host.new(name)
    for id in OLD:
        await host.call("history.append", sessionId=name, messages=[message(id)])
    if kind == "restore":
        await host.call("session.delete", sessionId=name)
    elif kind in ("tail recovery", "repair"):
        await host.settle()
        tail = frame([{"not": "an event"}])
        log = host.path(name).read_bytes() + (tail if kind == "repair" else tail[:-7])
        Folder(host.data, host.disk).write_file(host.path(name), [log])


async def refusal(host, method, **params):
    try:
        await host.call(method, **params)
    except SessionError as error:
        return error.kind
    return None


async def fail_and_retry(host, kind, name, at, error, lasting):
    """False if the call has no step `at`."""
    method, params = CALLS[kind]
    params, target = {**params, "sessionId": name}, name
    if kind == "fork":
        target = params["newSessionId"] = f"{name}-fork"
    await prepare(host, kind, name)
    host.disk.fail(at, error, lasting=lasting)
    answer, failed = await refusal(host, method, **params), host.disk.failed
    # These two do without a label that cannot be written or removed.
    assert answer == "storage" if failed and kind not in ("delete", "restore") else answer in (None, "storage")
    assert await host.ids("bystander") == ["kept"]
    if answer and name in await host.rows() and kind not in ("create", "import"):
        assert await host.ids(name) == OLD
    host.disk.fail(None)
    if answer:
        # Where the rollback failed too, or there is none, the retry finds the work done.
        done = {"fork": "conflict", "delete": "not_found", "restore": "not_found"}.get(kind) if lasting else None
        assert await refusal(host, method, **params) in (None, "not_found" if kind == "purge" else done)
    host.disk.assert_durable()
    if kind in ("delete", "purge"):
        assert name not in await host.rows()
    else:
        await host.call("history.append", sessionId=target, messages=[message("last")])
        expected = [] if kind in ("create", "import") else OLD
        assert await host.ids(target) == [*expected, *(one["id"] for one in params.get("messages", ())), "last"]
        host.disk.assert_durable()
    return failed


@pytest.mark.parametrize("kind", CALLS)
async def test_a_call_that_fails_at_any_step_can_be_retried(host, kind, tally):
    await host.new("bystander", message("kept"))
    for lasting in (False, True):
        for shift in range(sized(1, len(ERRORS))):
            for at in count():
                error = ERRORS[(at + shift) % len(ERRORS)]
                if not await fail_and_retry(host, kind, f"s{shift}-{at}-{lasting:d}", at, error, lasting):
                    break
            assert at >= 2
            tally("I/O errors", at)
    await check_against_rebuild(host, ["new", "last"])


async def test_a_delta_that_fails_at_any_step_can_be_retried(host, tally):
    history = [message("first", "text " * 1000)]
    await host.new("s", *history)
    for lasting in (False, True):
        for at in count():
            before, history = history, [*history, message(f"m{lasting}{at}")]
            replace = {"sessionId": "s", "messages": history, "opId": history[-1]["id"]}
            host.disk.fail(at, lasting=lasting)
            if not await refusal(host, "history.replace", **replace):
                break
            assert await host.ids("s") == [one["id"] for one in before]
            host.disk.fail(None)
            await host.call("history.replace", **replace)
            host.disk.assert_durable()
        host.disk.fail(None)
        assert at >= 2
        tally("I/O errors", at)
    assert [item["message"] for item in await (await host.rebuild()).history("s")] == history


async def test_an_append_is_not_acknowledged_in_a_log_whose_name_is_not_synced(host, monkeypatch):
    await prepare(host, "compact", "a")

    def refuse(path):
        raise OSError(errno.EIO, "no sync")

    with monkeypatch.context() as patch:
        patch.setattr(host.disk, "sync_folder", refuse)
        assert await refusal(host, "session.compact", sessionId="a") == "storage"
        assert await refusal(host, "history.append", sessionId="a", messages=[message("new")]) == "storage"
        assert await host.ids("a") == OLD
    await host.call("history.append", sessionId="a", messages=[message("new")])
    host.disk.assert_durable()


async def test_a_commit_that_was_not_rolled_back_is_synced_before_its_retry_is_acknowledged(host, monkeypatch):
    await prepare(host, "append", "a")
    method, params = APPEND

    def refuse(*_):
        raise OSError(errno.EIO, "no")

    with monkeypatch.context() as patch:
        patch.setattr(host.disk, "sync", refuse)
        patch.setattr(host.disk, "truncate", refuse)
        assert await refusal(host, method, sessionId="a", **params) == "storage"
        host.gateway.actors._actors["a"].retire()
        await until(lambda: not host.gateway.actors)
        assert await refusal(host, method, sessionId="a", **params) == "storage"
    await host.call(method, sessionId="a", **params)
    host.disk.assert_durable()
    assert await host.ids("a") == [*OLD, "new"]
    await check_against_rebuild(host, ["new"])


async def test_logs_that_are_read_only_at_the_start_are_served_and_written_to_later(host):
    await host.new("a", message("kept"))
    await host.stop()
    host.disk.fail(None, errno.EROFS, lasting=True)
    host.disk.failed = True
    await host.start(disk=host.disk)
    assert await host.ids("a") == ["kept"]
    with pytest.raises(StorageError, match=os.strerror(errno.EROFS)):
        await host.new("b")
    host.disk.fail(None)
    await host.new("b", message("new"))
    host.disk.assert_durable()
