"""When attachments are written, checked, counted and removed."""

import asyncio
import threading

import pytest

from gateway.sessions import unused_attachments
from persistence.errors import StorageError
from persistence.files import mentions
from persistence.frames import PIECE_BYTES
from persistence.postgres.blobs import PostgresBlobs
from tests.attachments import a_day_passes, data_url, digest, link, picture, showing, spoil, stored, upload
from tests.cli.running import run
from tests.support import Host, event, frame, message, stream, until

A, B, C = picture(1), picture(2), picture(3)


async def purge(host, id):
    await host.call("session.delete", sessionId=id, purge=True)


async def sweep(host):
    await host.gateway.store.blobs.sweep()


@pytest.mark.contract
async def test_an_attachment_goes_with_the_last_log_that_names_it(host):
    await host.new("s", showing(data_url(A), await upload(host, B), await upload(host, C)))
    await host.new("mention", message("m", f"See ![this]({link(C)})."))
    await host.call("session.fork", sessionId="s", newSessionId="fork")
    await host.call("session.delete", sessionId="fork")
    await purge(host, "s")
    await sweep(host)
    assert await stored(host) == {digest(A), digest(B), digest(C)}
    await host.new("fork", showing(link(B)))
    await host.call("trash.empty")
    assert await stored(host) == {digest(B), digest(C)}
    await purge(host, "fork")
    await purge(host, "mention")
    assert await stored(host) == set()
    assert not (await host.sql("TABLE blob_uses") if host.database else list(host.data.glob("blobs/*")))


@pytest.mark.contract
async def test_an_original_that_was_set_aside_keeps_its_attachments(host):
    store = host.gateway.store
    await host.new("s", showing(data_url(A)))
    await (log := await store.find("s")).keep_original()

    async def rewrite(writer):
        async with store.blobs.releasing(["s"]), writer.stage(await log.header(), stream([])) as staged:
            await writer.publish(staged, replacing=writer.state.end)

    await host.gateway.actors.post("s", rewrite, "")
    await sweep(host)
    assert (await host.ids("s"), await stored(host)) == ([], {digest(A)})
    await purge(host, "s")
    assert await stored(host) == set()


@pytest.mark.contract
async def test_an_upload_waits_a_day_to_be_used(host):
    await host.new("s", showing(data_url(A), await upload(host, B)))
    await upload(host, A)  # Someone means to use it elsewhere, and cannot know that it was there already.
    await host.new("kept", showing(link(B)))
    await purge(host, "s")
    await upload(host, C)
    await host.restart()
    await sweep(host)
    assert await stored(host) == {digest(A), digest(B), digest(C)}
    assert await host.gateway.store.blobs.unused_uploads() == {("", digest(A)), ("", digest(C))}
    await a_day_passes(host)
    await upload(host, C)
    await sweep(host)
    assert await stored(host) == {digest(B), digest(C)}


@pytest.mark.contract
async def test_discarding_takes_fresh_uploads_but_nothing_that_is_named(host):
    blobs = host.gateway.store.blobs
    await host.new("s", showing(await upload(host, A)))
    await upload(host, B)
    assert await blobs.unused("") == [digest(B)]
    await blobs.discard("", [digest(A), digest(B)])
    assert await stored(host) == {digest(A)}


@pytest.mark.contract
async def test_a_write_in_flight_keeps_its_attachments_and_a_sweep_takes_them_if_it_fails(host):
    await host.new("s", showing(data_url(A)))
    # In PostgreSQL, another replica makes the write.
    blobs = PostgresBlobs(host.gateway.store.db) if host.database else host.gateway.store.blobs
    with pytest.raises(StorageError):
        async with blobs.writing("other") as keep:
            await keep({digest(B): B}, [digest(A), digest(B), digest(C)])
            await upload(host, C)
            await purge(host, "s")
            await sweep(host)
            assert await stored(host) == {digest(A), digest(B), digest(C)}
            raise StorageError("the commit failed")
    await upload(host, C)
    await a_day_passes(host)
    await sweep(host)
    assert await stored(host) == set()


@pytest.mark.contract
@pytest.mark.parametrize("finish", ["sweep", "release"])
async def test_a_purge_that_was_cut_short_is_finished_later(host, finish):
    await host.new("s", showing(data_url(A), await upload(host, B)))
    await sweep(host)
    await host.restart()
    with pytest.raises(InterruptedError):
        async with host.gateway.store.blobs.releasing(["s"]):
            await sweep(host)
            await host.gateway.store.trash.purge("s", keep_present=False)
            raise InterruptedError
    await host.restart()
    if finish == "sweep":
        await sweep(host)
    else:
        async with host.gateway.store.blobs.releasing(["s"]):
            pass
    assert await stored(host) == set()


@pytest.mark.contract
async def test_a_payload_is_written_again_only_to_heal_it(host):
    async def identity():
        return await host.sql("SELECT id FROM blobs") if host.database else (host.data / link(A)[1:]).stat().st_ctime_ns

    await host.new("s", showing(data_url(A)))
    first = await identity()
    for number in range(3):
        await host.call("history.append", sessionId="s", messages=[showing(data_url(A), id=f"again {number}")])
    assert await identity() == first
    assert not host.database or len(await host.sql("TABLE blob_uses")) == 1
    for id, replacement in {"missing": None, "short": A[:-1]}.items():
        await spoil(host, A, replacement)
        await host.call("history.append", sessionId="s", messages=[showing(data_url(A), id=id)])
        assert (await host.call("session.verify", sessionId="s"))["badAttachments"] == []


@pytest.mark.contract
async def test_verify_reports_bad_attachments_and_uploads_heal_them(host):
    await host.new("s", showing(data_url(A), await upload(host, B)), message("text", link(C)))
    stats = await host.call("gateway.stats")
    assert (stats["attachments"], stats["attachmentBytes"]) == (2, len(A) + len(B))
    await spoil(host, A, None)
    await spoil(host, B, B[::-1])
    verified = await host.call("session.verify", sessionId="s")
    assert {bad["url"]: bad["kind"] for bad in verified["badAttachments"]} == {link(A): "missing", link(B): "damaged"}
    assert verified["problem"] is None
    assert not (await host.call("session.repair", sessionId="s"))["repaired"]
    await upload(host, A)
    await upload(host, B)
    await a_day_passes(host)
    await sweep(host)
    assert (await host.call("session.verify", sessionId="s"))["badAttachments"] == []


async def test_the_commands_show_attachments(host):
    await host.new("s", showing(data_url(A), link(B)))
    verified, stats = await asyncio.gather(run(host.data, "verify", status=1), run(host.data, "stats"))
    assert f"s  missing attachment: {link(B)}" in verified.out and "1 problem" in verified.out
    assert "in 1 attachment" in stats.out


async def test_logs_that_were_put_there_by_hand_keep_their_attachments(host):
    await host.new("s", showing(data_url(A), data_url(B), data_url(C)))
    # The link lies across two pieces of a large frame.
    before = len(b'{"seq": 0, "time": 1700000000000, "type": "x-note", "data": {"text": "')
    host.seed("large", [event("x-note", text="x" * (PIECE_BYTES - before - 30) + link(A))])
    host.seed("newer", [event("unknown", text=link(B))], version=99)
    with host.path("large").open("ab") as log:
        log.write(frame([{"torn": "off"}])[:-7])
    await purge(host, "s")
    assert await stored(host) == {digest(A), digest(B)}


async def test_a_damaged_log_keeps_whatever_it_may_name_until_it_goes(host, caplog):
    await host.new("s", showing(data_url(A)))
    await host.new("damaged", showing(data_url(B)))
    await sweep(host)
    await host.stop()
    host.path("damaged").write_bytes(host.path("damaged").read_bytes()[:200] + b"\xff" * 100 + frame([{}]))
    await host.start()
    await purge(host, "s")
    assert await stored(host) == {digest(A), digest(B)}
    assert "damaged.jsonl.zstd cannot be read" in caplog.text
    await purge(host, "damaged")
    assert await stored(host) == set()


@pytest.mark.parametrize("meanwhile", ["delete", "restore", "write"])
async def test_a_search_misses_nothing_that_happens_while_it_runs(host, monkeypatch, meanwhile):
    await host.new("s", showing(data_url(A)))
    await host.new("other", message("m") if meanwhile == "write" else showing(link(A)))
    if meanwhile == "restore":
        await host.call("session.delete", sessionId="other")
    listed, go_on, modified_at = threading.Event(), threading.Event(), mentions._modified_at

    def pause(file):
        if "other" in file[0].rpartition("data")[2]:
            listed.set()
            assert go_on.wait(30)
        return modified_at(file)

    monkeypatch.setattr(mentions, "_modified_at", pause)
    purging = asyncio.create_task(purge(host, "s"))
    await until(listed.is_set)
    if meanwhile == "write":
        await host.new("new", showing(link(A)))
    else:
        await host.call(f"session.{meanwhile}", sessionId="other")
    go_on.set()
    await purging
    assert await stored(host) == {digest(A)}


async def test_a_purge_of_a_log_without_attachments_searches_no_other(host, monkeypatch):
    await host.new("pictures", showing(data_url(A)))
    await sweep(host)
    await host.new("s", message("m"))
    monkeypatch.setattr("persistence.files.blobs.named_by_owner", None)
    await purge(host, "s")
    await sweep(host)
    assert await stored(host) == {digest(A)}


async def test_a_sweep_finds_new_attachments_in_their_own_logs_without_listing_the_rest(host, monkeypatch):
    await host.new("s", showing(data_url(A), await upload(host, B)))
    monkeypatch.setattr(mentions, "_list", None)
    await sweep(host)
    assert {file.name for file in host.data.glob("blobs/*")} == {digest(A), digest(B)}


async def test_a_write_on_another_replica_during_the_check_keeps_its_use(database, tmp_path, monkeypatch):
    one, other = [await Host(tmp_path, database).start() for _ in range(2)]
    not_named = PostgresBlobs._not_named

    async def overtaken(*args):
        found = await not_named(*args)
        await other.new("s", showing(link(A)))
        return found

    try:
        await one.new("s", showing(data_url(A)))
        monkeypatch.setattr(PostgresBlobs, "_not_named", overtaken)
        await purge(one, "s")
        assert await stored(one) == {digest(A)}
    finally:
        await one.stop()
        await other.stop()


async def test_postgres_forgets_an_abandoned_upload_and_keeps_no_statistics_of_content(database, tmp_path):
    host = await Host(tmp_path, database).start()

    async def killed():
        yield bytes(PIECE_BYTES)
        raise asyncio.CancelledError

    try:
        for content in (b"walrus", b"a walrus", A):
            await host.new(f"walrus{len(content)}", showing(await upload(host, content)))
        with pytest.raises(asyncio.CancelledError):
            await host.gateway.store.blobs.upload("", killed())
        await host.sql("ANALYZE")
        columns = {name for (name,) in await host.sql("SELECT attname FROM pg_stats WHERE tablename LIKE 'blob%'")}
        assert "size" in columns and not columns & {"bytes", "digest", "name"}
        await sweep(host)
        assert "hidden" in await stored(host)
        await a_day_passes(host)
        await sweep(host)
        assert len(await stored(host)) == len(await host.sql("SELECT FROM blob_pieces")) == 3
    finally:
        await host.stop()


async def test_the_sweep_runs_by_itself_and_outlasts_a_failure(host, monkeypatch, caplog):
    await upload(host, A)
    await a_day_passes(host)
    await host.stop()
    (host.data / "blobs").rename(host.data / "away")
    (host.data / "away" / "left.unpublished").touch()
    monkeypatch.setattr(unused_attachments, "_FIRST_SECONDS", 0.05)
    monkeypatch.setattr(unused_attachments, "_INTERVAL_SECONDS", 0.01)
    await host.start()
    (host.data / "blobs").touch()
    await until(lambda: "Unused attachments could not be removed" in caplog.text)
    (host.data / "blobs").unlink()
    (host.data / "away").rename(host.data / "blobs")
    await until(lambda: [file.name for file in host.data.glob("blobs/*")] == ["left.unpublished"])
    await host.restart()
    assert not list(host.data.glob("blobs/*"))
