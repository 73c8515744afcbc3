import os
import shutil
import sys

import pytest

from persistence.errors import Conflict, Damaged
from persistence.files.folder import Folder
from persistence.files.reader import LogReader
from persistence.files.scan import clean_up
from persistence.schema.events import encode_lines
from persistence.schema.header import new_header
from tests.persistence.disks import WatchedDisk
from tests.support import T0, event, message, turn


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path, WatchedDisk(), max_handles=3)
    clean_up(folder)
    folder.disk.steps.clear()
    yield folder
    folder.close_handles()
    assert not folder.disk.handles


def line(seq, title):
    return encode_lines([{**event("session/update", title=title), "seq": seq, "time": T0}])


def create(folder, name="s"):
    return folder.create(name, new_header(name, T0, None, None), line(0, "first"))


def append(folder, end, title, name="s"):
    return folder.append(name, end, line(end.seq + 1, title), end.seq + 1)


def titles(folder, name="s"):
    with LogReader(folder.path(name)) as log:
        return [one.data.title for batch in log.batches() for one in batch.events]


def test_a_log_is_synced_before_it_has_its_name_and_each_append_is_synced(folder):
    append(folder, create(folder), "second")
    assert folder.disk.steps == ["create", "write", "write", "sync", "rename", "sync_folder", "open", "write", "sync"]


@pytest.mark.parametrize("step", ["create", "write", "sync", "rename", "sync_folder"])
def test_a_failed_create_leaves_nothing_and_can_be_repeated(folder, step):
    folder.disk.failures[step] = 1
    with pytest.raises(OSError):
        create(folder)
    assert not list(folder.sessions.iterdir())
    create(folder)
    assert titles(folder) == ["first"]


def test_create_never_replaces_a_file(folder):
    folder.path("s").write_bytes(b"precious")
    with pytest.raises(Conflict):
        create(folder)
    assert folder.path("s").read_bytes() == b"precious"


def test_short_writes_are_completed(folder):
    folder.disk.write = lambda fd, data: os.write(fd, data[:7])
    append(folder, create(folder), "second")
    assert titles(folder) == ["first", "second"]


@pytest.mark.parametrize("step", ["write", "sync"])
@pytest.mark.parametrize("rollback_fails", [False, True])
def test_a_failed_append_is_rolled_back_then_or_by_the_next(folder, step, rollback_fails):
    end = create(folder)
    folder.disk.failures.update({step: 1, "truncate": int(rollback_fails)})
    with pytest.raises(OSError):
        append(folder, end, "failed")
    assert (folder.stamp("s").size > end.offset) == rollback_fails
    end = append(folder, end, "second")
    assert titles(folder) == ["first", "second"]
    with LogReader(folder.path("s")) as log:
        assert log.starts_with(end)


def test_a_tail_is_not_cut_until_its_copy_is_safe(folder):
    end = create(folder)
    folder.path("s").write_bytes(torn := folder.path("s").read_bytes() + b"\x28\xb5")
    folder.disk.failures["sync"] = 1
    with pytest.raises(OSError):
        append(folder, end, "second")
    assert folder.path("s").read_bytes() == torn


def test_open_handles_are_bounded(folder):
    ends = {name: create(folder, name) for name in "abcdefgh"}
    for title in ("second", "third"):
        for name, end in ends.items():
            ends[name] = append(folder, end, title, name)
            assert len(folder.disk.handles) <= 3
    assert all(titles(folder, name) == ["first", "second", "third"] for name in ends)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be replaced there")
def test_a_write_reaches_a_log_that_another_program_replaced_with_a_copy(folder, tmp_path):
    end = append(folder, create(folder), "second")
    os.replace(shutil.copy(folder.path("s"), tmp_path / "copy"), folder.path("s"))
    append(folder, end, "third")
    assert titles(folder) == ["first", "second", "third"]


def test_a_log_that_another_program_cut_short_takes_no_write(folder):
    first = create(folder)
    end = append(folder, first, "second")
    os.truncate(folder.path("s"), first.offset)
    with pytest.raises(Damaged, match="another program"):
        append(folder, end, "third")


async def test_stray_files_and_second_copies_are_passed_over_with_a_warning(cold, caplog):
    cold.seed("s", turn(1, message("a")))
    sessions = cold.path("s").parent
    shutil.copy(cold.path("s"), cold.path("s copy"))
    shutil.copy(cold.path("s"), cold.path("backup"))
    (sessions / "notes.txt").write_text("mine")
    cold.path("folder").mkdir()
    kept = set(sessions.iterdir())
    (sessions / "0011.unpublished").write_bytes(b"half")
    host = await cold.start()
    assert list(await host.rows()) == ["s"]
    assert set(sessions.iterdir()) == kept
    assert all(name in caplog.text for name in ("s copy", "backup", "notes.txt", "folder"))


async def test_the_only_copy_of_a_log_is_listed_whatever_its_name(cold):
    cold.seed("s", turn(1, message("a")))
    cold.path("s").rename(cold.path("From my laptop"))
    cold.path("headless").write_bytes(b"junk")
    host = await cold.start()
    assert {id: row["damaged"] for id, row in (await host.rows()).items()} == {"s": False, "headless": True}
    assert await host.ids("s") == ["a"]


@pytest.mark.parametrize("then", ["empty the trash", "purge", "restore and delete"])
async def test_a_log_that_took_the_file_name_of_a_second_copy_is_left_alone(cold, then):
    cold.seed("a", turn(1, message("old")))
    shutil.copy(cold.path("a"), cold.path("b"))
    await cold.start()
    await cold.call("session.delete", sessionId="a")
    await cold.new("b", message("precious"))
    if then == "restore and delete":
        await cold.call("session.restore", sessionId="a")
    if then == "empty the trash":
        await cold.call("trash.empty")
    else:
        await cold.call("session.delete", sessionId="a", purge=then == "purge")
    await cold.restart()
    assert await cold.ids("b") == ["precious"]
