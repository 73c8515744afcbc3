"""An owner's archive: what it holds, bringing it back, and resuming its download."""

import asyncio
import io
import json
import random
import tarfile
from contextlib import asynccontextmanager

import pytest
import zstandard

from gateway.cli import owner_download
from gateway.cli.owner_download import download_archive
from gateway.remote import Remote, Unreachable
from persistence.errors import InvalidParams, StorageError
from persistence.names import name_of, scope_of_owner
from tests.cli.running import invoke, run, run_json
from tests.owners.belongings import everything, fill, hash_of_owner, lose_header, user
from tests.redaction.traces import download, upload, with_file
from tests.support import TOKEN, Host, frame, message
from tests.users.people import SECRET, fetch

ANN = {"owner": "ann"}


async def archive_of(host, **query):
    async with host.remote.transfer("GET", "/owners/export", params=query or ANN) as response:
        return await response.read()


def entries_of(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar if entry.isfile()}


@asynccontextmanager
async def cutting(host, after):
    """A proxy that drops each connection once it has passed on so many bytes. Yields its client, and their total."""
    passed = []

    async def serve(reader, writer):
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", int(host.url.rpartition(":")[2]))
        to_gateway.write(await reader.readuntil(b"\r\n\r\n"))
        left = after
        while left and (piece := await from_gateway.read(left)):
            writer.write(piece)
            passed.append(len(piece))
            left -= len(piece)
            if piece.endswith(b"\r\n0\r\n\r\n"):
                break
        to_gateway.close()
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1")
    async with server, Remote(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", TOKEN) as remote:
        yield remote, passed


@pytest.mark.contract
async def test_the_archive_is_readable_and_comes_back_into_a_folder_and_a_database(host, tmp_path, cluster):
    ann = await fill(host, "ann", "zebrafinch")
    await fill(host, "bob", "kingfisher")
    link, before = await upload(ann, b"zebrafinch upload"), await everything(ann)
    await invoke(host, "owners", "export", "ann", "-o", str(tmp_path / "ann.tar"))
    entries = entries_of((tmp_path / "ann.tar").read_bytes())
    assert list(entries)[-1] == "complete.json" and json.loads(entries["complete.json"])["owner"] == "ann"
    assert b"zebrafinch prompt" in entries["conversations/zebrafinch-archived.md"]
    folders = [name.rpartition("/")[0] for name in entries]
    expected = {"conversations": 9, "data/sessions": 9, "data/trash": 4, "data/aside": 1, "data/blobs": 3, "": 1}
    assert {folder: folders.count(folder) for folder in folders} == expected
    assert not any(hash_of_owner("bob") in name for name in entries)

    with tarfile.open(tmp_path / "ann.tar") as tar:
        tar.extractall(tmp_path / "out", filter="data")
    await run(None, "migrate", "--from", str(tmp_path / "out" / "data"), "--to", database := cluster.new_database())
    for back in (Host(tmp_path / "out" / "data"), Host(tmp_path / "unused", database)):
        try:
            again = await user(await back.start(jwt_secret=SECRET), "ann")
            await back.settle()
            assert await everything(again) == before and await download(again, link) == b"zebrafinch upload"
        finally:
            await back.stop()


@pytest.mark.contract
async def test_damaged_and_newer_logs_are_exported_byte_for_byte(host):
    ann, scope = await user(host, "ann"), scope_of_owner("ann")
    for id in ("headless", "newer", "rotten"):
        await ann.new(id, message("m"))
    await lose_header(host, "ann", "headless")
    newer = {"type": "session", "version": 99, "id": "newer", "owner": "ann"}
    if host.database:
        await host.sql("UPDATE sessions SET header = $1 WHERE name = $2", json.dumps(newer).encode(), scope + "newer")
        await host.sql("UPDATE frames SET frame = 'rot' FROM sessions s WHERE s.sid = frames.sid AND name ~ 'rotten'")
    else:
        host.path(scope + "newer").write_bytes(frame([newer]))
        host.path(scope + "rotten").write_bytes(host.path(scope + "rotten").read_bytes()[:-3] + b"rot")
    entries = entries_of(await archive_of(await host.start(), ownerHash=hash_of_owner("ann")))
    logs = {id: entries[f"data/sessions/{name_of(id, scope)}.jsonl.zstd"] for id in ("headless", "newer", "rotten")}
    assert logs["rotten"].endswith(b"rot") and b"rubbish" in logs["headless"]
    assert json.loads(zstandard.ZstdDecompressor().decompressobj().decompress(logs["newer"])) == newer


@pytest.mark.contract
async def test_a_download_that_keeps_being_cut_goes_on_even_inside_an_attachment(host, tmp_path, monkeypatch):
    monkeypatch.setattr(owner_download, "_PAUSES", (0, 0))
    await upload(await fill(host, "ann", "zebrafinch"), random.Random(1).randbytes(200_000))
    whole = await archive_of(host)
    async with cutting(host, after=20_000) as (remote, passed):
        await download_archive(remote, ANN, tmp_path / "ann.tar", lambda size: None)
    assert (tmp_path / "ann.tar").read_bytes() == whole and sum(passed) < 1.1 * len(whole)


async def test_the_command_carries_on_from_any_byte_and_refetches_only_what_changed(host, tmp_path):
    ann, path, part = await user(host, "ann"), tmp_path / "ann.tar", tmp_path / "ann.tar.part"
    await ann.new("ü" * 60, message("m"))
    await ann.new("s", message("m"))
    whole = await archive_of(host)
    for cut in [*range(0, len(whole), 256), *range(1, len(whole), 509), len(whole) - 1, len(whole)]:
        part.write_bytes(whole[:cut])
        fetched = []
        await download_archive(host.remote, ANN, path, fetched.append)
        assert (path.read_bytes(), sum(fetched), part.exists()) == (whole, len(whole) - cut, False)

    part.write_bytes(whole[: whole.index(b"conversations/s.md")])
    await ann.call("history.append", sessionId="s", messages=[message("later")])
    await host.stop()
    assert (await run_json(host.data, "owners", "export", "ann", "-o", str(path)))["bytes"] == path.stat().st_size
    assert b"later" in entries_of(path.read_bytes())["conversations/s.md"]


async def test_a_refused_export_names_only_its_cause(host, tmp_path):
    refused = await invoke(host, "owners", "export", "--hash", "4991", "-o", str(tmp_path / "a.tar"), status=1)
    assert "ownerHash" in refused.output and ".part" not in refused.output
    refused = await invoke(host, "owners", "export", "ann", "-o", str(tmp_path / "no" / "a.tar"), status=2)
    assert "there is no folder" in refused.output


async def test_a_cut_archive_is_never_taken_for_a_whole_one(host, tmp_path, monkeypatch):
    monkeypatch.setattr(owner_download, "_PAUSES", (0,))
    await fill(host, "ann", "zebrafinch")
    await fill(host, "bob", "kingfisher")

    async def fail(scope):
        await asyncio.sleep(0.05)  # The client takes what was sent.
        raise StorageError("the disk failed")

    with monkeypatch.context() as patch, pytest.raises((StorageError, Unreachable)):
        patch.setattr(host.gateway.store.owners, "digests", fail)
        await download_archive(host.remote, ANN, tmp_path / "ann.tar", lambda size: None)
    assert not (tmp_path / "ann.tar").exists()
    with pytest.raises(tarfile.ReadError):
        entries_of((tmp_path / "ann.tar.part").read_bytes())
    with pytest.raises(InvalidParams, match="another export"):
        await download_archive(host.remote, {"owner": "bob"}, tmp_path / "ann.tar", lambda size: None)


@pytest.mark.contract
async def test_a_client_that_does_not_read_holds_up_no_write_and_no_erasure(host):
    ann = await user(host, "ann")
    await ann.new("s", with_file("m", await upload(ann, random.Random(1).randbytes(16 * 2**20))))
    async with asyncio.timeout(30), host.remote.transfer("GET", "/owners/export", params=ANN):
        await ann.call("history.append", sessionId="s", messages=[message("later")])
        assert (await fetch(ann))[0] == 200  # This needs the same slot.
        if host.database:
            assert not await host.sql("SELECT FROM pg_stat_activity WHERE state = 'idle in transaction'")
        await host.call("owner.erase", owner="ann")


async def test_bad_requests_name_their_cause(host):
    await host.new("ownerless")
    await (ann := await user(host, "ann")).new("s")
    refused = {"": 400, "owner=": 400, "owner=nobody": 404, "owner=ann&x=1": 400, "owner=ann&received=5": 400}
    for query, status in refused.items():
        answer = await fetch(host, f"/owners/export?{query}")
        assert answer[0] == status and json.loads(answer[1])["error"]["message"]
    assert (await fetch(ann, f"/owners/export?ownerHash={hash_of_owner('ann')}"))[0] == 403
