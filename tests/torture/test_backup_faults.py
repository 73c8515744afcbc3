"""A backup that is cut off at any step, by a failing disk or by a power cut, keeps what it had and can be finished."""

import errno
import shutil
from pathlib import Path

import pytest

from gateway.migration.backup.manifest import Refused
from persistence.schema.attachments import digests_in
from tests.migration.backups import backup, files, served, with_file
from tests.support import message
from tests.torture.power import Platter, RecordingDisk, logs_in


class FailingDisk(RecordingDisk):
    """From one step on, each fails after it has taken effect, as when a process is killed or a drive is unplugged."""

    def __init__(self, data, steps):
        super().__init__(data)
        self.steps = steps

    def write(self, fd, data):
        return super().write(fd, data[: len(data) // 2] if len(self.records) >= self.steps else data)

    def _record(self, what, *args):
        super()._record(what, *args)
        if len(self.records) > self.steps:
            raise OSError(errno.EIO, "Input/output error")


@pytest.fixture
async def changed(host, tmp_path):
    """The folder and recording disk of a first backup, since which the store has changed in every way."""
    await host.new("grown", message("a"))
    await host.new("reused", message("a"))
    await host.new("purged", with_file("f", "purged")[0])
    (dest := tmp_path / "backup").mkdir()
    await backup(host, dest, disk := RecordingDisk(dest))
    await host.call("history.append", sessionId="grown", messages=[with_file("f", "added")[0]])
    await host.call("session.delete", sessionId="reused")
    await host.call("session.import", sessionId="reused", source={}, messages=[message("b")], once="x")
    await host.call("session.delete", sessionId="purged", purge=True)
    await host.gateway.store.blobs.sweep()
    return dest, disk


def image_of(folder):
    return {Path(path): data for path, data in files(folder).items()}


def check(image, had):
    """No log is damaged, has less than it had, or names an attachment that is missing."""
    logs = logs_in(image).values()
    assert not any(damaged for _, damaged in logs)
    for path, (events, _) in had.items():
        assert "purged" in path.name or any(now[: len(events)] == events for now, _ in logs)
    assert all(Path("blobs", one) in image for events, _ in logs for one in digests_in(b"".join(events)))


def contents(image):
    return {path: data for path, data in image.items() if len(path.parts) > 1}


async def test_a_disk_that_fails_at_any_step(host, changed, tmp_path, tally):
    dest, disk = changed
    first, had, before = shutil.copytree(dest, tmp_path / "first"), logs_in(image_of(dest)), len(disk.records)
    await backup(host, dest, disk)
    finished, steps = contents(image_of(dest)), len(disk.records) - before
    for step in range(steps):
        shutil.rmtree(dest)
        shutil.copytree(first, dest)
        try:
            await backup(host, dest, FailingDisk(dest, step))
        except Exception as error:
            assert "Input/output error" in str(error)
        check(image_of(dest), had)
        (dest / "cache").mkdir()  # With no sign that a gateway has been here, the next run would check less.
        assert (await backup(host, dest, RecordingDisk(dest))).problems == []
        assert contents(image_of(dest)) == finished
    tally("steps of a backup that failed", steps)


async def test_a_power_cut_at_any_step(host, changed, tmp_path, tally):
    dest, disk = changed
    had, before, platter, images = logs_in(image_of(dest)), len(disk.records), Platter(), {}
    await backup(host, dest, disk)
    platter.play("make_folder", Path())
    platter.play("sync_folder", Path())
    for number, record in enumerate(disk.records):
        platter.play(*record)
        if number >= before:
            images |= {frozenset(image.items()): image for image in platter.images(stride=97)}
    assert contents(next(platter.images())) == (finished := contents(image_of(dest)))
    for image in images.values():
        check(image, had)
        shutil.rmtree(dest)
        for path, data in image.items():
            (dest / path).parent.mkdir(parents=True, exist_ok=True)
            (dest / path).write_bytes(data)
        assert (await backup(host, dest, RecordingDisk(dest))).problems == []
        assert contents(image_of(dest)) == finished
    tally("power cuts in a backup", len(images))


async def test_a_write_to_an_interrupted_backup_is_not_taken_for_its_own(host, changed):
    dest, _ = changed
    with pytest.raises(OSError, match="Input/output"):
        await backup(host, dest, FailingDisk(dest, 10))
    async with served(dest, copy=False) as restored:
        await restored.call("history.append", sessionId="grown", messages=[message("only here")])
    with pytest.raises(Refused, match="grown"):
        await backup(host, dest)
