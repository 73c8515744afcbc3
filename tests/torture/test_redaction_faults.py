"""Cut the power after every disk operation of a redaction, and fail each one in turn."""

import errno
from itertools import count
from pathlib import Path

import pytest

from persistence.errors import StorageError
from persistence.files.folder import Folder
from persistence.schema.attachments import digests_in
from tests.redaction.traces import KEY, MARK, download, places_of, upload, with_file
from tests.support import Host, frame, message
from tests.torture.power import Platter, RecordingDisk, logs_in
from tests.torture.scale import sized
from tests.torture.test_io_errors import FailingDisk


async def leak(host, disk):
    """Puts the text in a log, its torn tail, its copy in the trash, an attachment and an unused upload."""
    await upload(host, f"unused {KEY}".encode())
    await host.new("s", message("m", KEY), with_file("f", await upload(host, KEY.encode())))
    await host.call("session.fork", sessionId="s", newSessionId="t")
    await host.call("session.delete", sessionId="t")
    await host.stop()
    Folder(host.data, disk).write_file(host.path("s"), [host.path("s").read_bytes(), frame([{"torn": KEY}])[:-5]])
    await host.start(disk=disk, upkeep=False)


async def check_redacted(host):
    said, attached = [item["message"]["content"][0] for item in await host.history("s")]
    assert (said["text"], await download(host, attached["url"])) == (MARK, MARK.encode())
    assert [item["session"]["title"] for item in (await host.call("trash.list"))["items"]] == [MARK]
    assert (await places_of(host), (await host.call("gateway.status"))["unfinishedRedactions"]) == (set(), [])


def holds_text(image):
    lines = [line for events, _ in logs_in(image).values() for line in events]
    return any(KEY.encode() in data for data in [*lines, *image.values()])


def is_marked(image):
    return any(path.parts[0] == "redacting" for path in image)


async def test_a_power_cut_leaves_whole_logs_and_either_no_text_or_a_mark(tmp_path, tally):
    disk, platter, images = RecordingDisk(tmp_path / "data"), Platter(), []
    host = await Host(disk.data).start(disk=disk, upkeep=False)
    try:
        await leak(host, disk)
        first = len(disk.records)
        await host.call("gateway.redact", text=KEY)
        records = list(disk.records)
    finally:
        await host.stop()
    for record in records[:first]:
        platter.play(*record)
    before = logs_in(platter.present())
    for record in records[first:]:
        platter.play(*record)
        images += platter.images(stride=sized(17, 1))
    after = logs_in(platter.present())

    assert not any(holds_text(image) or is_marked(image) for image in platter.images())
    for image in images:
        logs = logs_in(image)
        assert logs.keys() == before.keys() and all(log in (before[path], after[path]) for path, log in logs.items())
        assert logs == before or is_marked(image) or not holds_text(image)
        named = digests_in(b"".join(line for events, _ in logs.values() for line in events))
        assert named <= {path.name for path in image if path.parts[0] == "blobs"}
    tally("power cuts", len(images))

    marked = list({frozenset(image.items()): image for image in images if is_marked(image)}.values())
    for number, image in enumerate(marked[:: sized(len(marked) // 3, 1)]):
        host = Host(tmp_path / str(number))
        for path, data in image.items():
            Path(host.data, path).parent.mkdir(parents=True, exist_ok=True)
            Path(host.data, path).write_bytes(data)
        try:
            await host.start()
            assert (await host.call("gateway.status"))["unfinishedRedactions"] == [None]
            await host.call("gateway.redact", text=KEY)
            await check_redacted(host)
        finally:
            await host.stop()


@pytest.mark.parametrize("lasting", [False, True])
async def test_a_redaction_that_a_disk_error_stops_can_be_run_again(tmp_path, tally, lasting):
    for step in count(lasting * sized(8, 0), sized(20, 1)):
        disk = FailingDisk(tmp_path / str(step))
        host = await Host(disk.data).start(disk=disk, upkeep=False)
        try:
            await leak(host, disk)
            disk.fail(step, errno.EIO, lasting=lasting)
            try:
                await host.call("gateway.redact", text=KEY)
            except StorageError as error:
                assert KEY not in str(error)
                was_failed = True
                disk.fail(None)
                assert await host.ids("s") == ["m", "f"]
                await host.call("gateway.redact", text=KEY)
            else:
                was_failed = disk.failed
                disk.fail(None)
            await check_redacted(host)
            disk.assert_durable()
        finally:
            await host.stop()
        if not was_failed:
            break
        tally("I/O errors", 1)
    assert step > 20
