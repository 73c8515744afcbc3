"""Cut the power after each disk operation that stores or removes an attachment, and fail each one in turn."""

import asyncio
import random
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from persistence.errors import NotFound, StorageError
from persistence.files.blob_folder import DOUBTED, UNUSED
from persistence.files.folder import Folder
from persistence.files.store import FileStore
from persistence.schema.attachments import digests_in
from tests.attachments import a_day_passes, data_url, digest, link, picture, showing, stored, upload
from tests.support import Host
from tests.torture.power import Platter, RecordingDisk, logs_in
from tests.torture.scale import sized
from tests.torture.test_io_errors import ERRORS, FailingDisk

A, B, C = (picture(number, 3100) for number in range(3))


def named_in(image):
    return {one for events, _ in logs_in(image).values() for one in digests_in(b"".join(events))}


def blobs_in(image):
    return {path.name: data for path, data in image.items() if path.parts[0] == "blobs" and not path.suffix}


def fault_in(image, uploaded=()):
    blobs, named = blobs_in(image), named_in(image)
    if any(digest(content) != name for name, content in blobs.items()):
        return "a blob is not whole"
    if named - blobs.keys():
        return "a log names a blob that is lost"
    if any(one not in blobs or Path("blobs", one + UNUSED) not in image for one in uploaded):
        return "an acknowledged upload is lost, or would be swept at once"
    if any(
        not {Path("blobs", one + UNUSED), Path("blobs", one + DOUBTED)} & image.keys() for one in blobs.keys() - named
    ):
        return "no sweep would find an orphan"
    return None


async def record(data):
    """Returns the disk's records, and among them the uploads that are promised from that point on."""
    disk = RecordingDisk(data)
    host = await Host(data).start(disk=disk, upkeep=False)
    blobs = host.gateway.store.blobs
    try:
        for _ in range(2):
            await upload(host, A)
            disk.records.append({digest(A)})
        await host.new("a", showing(data_url(B)))
        await blobs.sweep()
        disk.records.append(set())
        await host.call("history.append", sessionId="a", messages=[showing(link(A), id="uploaded")])
        await host.call("session.fork", sessionId="a", newSessionId="b")
        await blobs.sweep()
        await host.call("session.delete", sessionId="b")
        await host.call("session.delete", sessionId="a", purge=True)
        await host.call("session.delete", sessionId="b", purge=True)
        await upload(host, C)
        await a_day_passes(host)
        await blobs.sweep()
        assert await stored(host) == set()
    finally:
        await host.stop()
    return disk.records


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return asyncio.run(record(tmp_path_factory.mktemp("recorded")))


def crashes(records, without=None):
    platter, uploaded = Platter(without), set()
    for one in records:
        if isinstance(one, set):
            uploaded = one
        else:
            platter.play(*one)
        for image in platter.images(stride=sized(97, 1)):
            yield image, fault_in(image, uploaded)


def test_no_power_cut_loses_a_named_blob_or_hides_an_orphan(records, tally):
    faults = [fault for _, fault in crashes(records)]
    assert set(faults) == {None}
    tally("power cuts", len(faults))


@pytest.mark.parametrize("sync", ["draft", "blobs", "sessions", "trash"])
def test_the_check_fails_without_each_kind_of_sync(records, sync):
    assert any(fault for _, fault in crashes(records, without=sync))


async def test_a_sweep_leaves_just_the_named_blobs_after_a_power_cut(records, tmp_path):
    images = list({frozenset(image): image for image, _ in crashes(records) if blobs_in(image)}.values())
    for number, image in enumerate(random.Random(7).sample(images, min(len(images), sized(20, 200)))):
        host = Host(tmp_path / str(number))
        for path, data in image.items():
            (host.data / path).parent.mkdir(parents=True, exist_ok=True)
            (host.data / path).write_bytes(data)
        await a_day_passes(host)
        with closing(FileStore(Folder(host.data))) as store:
            await store.open({})
            await store.blobs.sweep()
        assert {path.name for path in host.data.glob("blobs/*")} == named_in(image)


async def prepare(host, kind, name, content):
    """Returns the call that is to fail."""
    if kind == "upload":
        return partial(upload, host, content)
    if kind == "sweep":
        await upload(host, content)
        await a_day_passes(host)
        return host.gateway.store.blobs.sweep
    messages = [showing(await upload(host, content) if kind == "use" else data_url(content))]
    if kind == "purge":
        await host.new(name, *messages)
        await host.gateway.store.blobs.sweep()
        return partial(host.call, "session.delete", sessionId=name, purge=True)
    await host.new(name)
    return partial(host.call, "history.append", sessionId=name, messages=messages, opId="op")


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "lasting"])
@pytest.mark.parametrize("kind", ["upload", "inline", "use", "purge", "sweep"])
async def test_each_step_can_fail(cold, kind, lasting, tally):
    disk = FailingDisk(cold.data)
    host, platter, played = await cold.start(disk=disk, upkeep=False), Platter(), 0

    def check(uploaded=()):
        nonlocal played
        for one in disk.records[played:]:
            platter.play(*one)
            played += 1
        assert fault_in(next(platter.images()), uploaded) is None
        assert named_in(platter.present()) <= blobs_in(platter.present()).keys()

    for at in count():
        call = await prepare(host, kind, f"s{at}", content := picture(at, 3100))
        disk.fail(at, ERRORS[at % len(ERRORS)], lasting=lasting)
        with suppress(StorageError):
            await call()
            check([digest(content)] if kind == "upload" else ())
        failed = disk.failed
        disk.fail(None)
        with suppress(NotFound):  # A purge may have removed the log before it failed.
            await call()
        check([digest(content)] if kind == "upload" else ())
        await a_day_passes(host)
        await host.gateway.store.blobs.sweep()
        assert await stored(host) == named_in(platter.present())
        assert (digest(content) in await stored(host)) == (kind in ("inline", "use"))
        if not failed:
            break
    assert at > 3
    tally("I/O errors", at)
