"""`sessiongate migrate` with attachments."""

import json

from persistence.names import scope_of_owner
from tests.attachments import a_day_passes, data_url, digest, link, picture, showing, spoil, stored, upload
from tests.migration.test_migrate import run
from tests.support import Host, message, turn

A, B, C, D = (picture(seed) for seed in range(4))


async def migrate(source, target):
    result = await run(source, target, "--json")
    done = json.loads(result.stdout)
    assert (result.exit_code, done["problems"]) == (bool(done["badAttachments"]), [])
    return done["copied"], done["attachments"], sorted(bad["kind"] for bad in done["badAttachments"])


async def test_attachments_go_there_and_back_with_their_uses(host, database, tmp_path):
    ann, large = scope_of_owner("ann"), picture(5, 600_000)
    await host.new("s", showing(data_url(A), await upload(host, large)), message("text", link(b"never uploaded")))
    replaced = [item["message"] for item in await host.history("s")]
    await host.call("history.replace", sessionId="s", messages=[*replaced, message("added")])
    await host.new("binned", showing(data_url(A), data_url(B)))
    await host.call("session.delete", sessionId="binned")
    await upload(host, C, ann)
    history, back = await host.history("s"), tmp_path / "back"
    for source, target in ((host.data, database), (database, back)):
        assert await migrate(source, target) == (2, 4, [])
        assert await migrate(source, target) == (0, 0, [])
    for copy in (Host(tmp_path / "unused", database), Host(back)):
        try:
            await copy.start()
            assert await copy.history("s") == history
            assert await copy.gateway.store.blobs.unused_uploads() == {(ann, digest(C))}
            await a_day_passes(copy)
            await copy.gateway.store.blobs.sweep()
            assert await stored(copy) == {digest(A), digest(B), digest(large)}
            await copy.call("session.delete", sessionId="s", purge=True)
            assert await stored(copy) == {digest(A), digest(B)}
        finally:
            await copy.stop()


async def test_a_bad_attachment_is_reported_and_copied_once_it_is_healed(host, database):
    await host.new("s", showing(data_url(A), data_url(B), data_url(D)))
    await spoil(host, A, None)
    await spoil(host, B, B[::-1])
    assert await migrate(host.data, database) == (1, 1, ["damaged", "not_found"])
    assert await stored(Host(None, database)) == {digest(D)}
    await host.new("again", showing(await upload(host, A), await upload(host, B)))
    await host.call("session.delete", sessionId="again", purge=True)
    assert await migrate(host.data, database) == (0, 2, [])


async def test_a_database_from_before_attachments_is_a_source(cold, database, tmp_path):
    cold.seed("s", turn(1, message("m", link(A))))
    assert await migrate(cold.data, database) == (1, 0, [])
    await Host(None, database).sql("DROP TABLE blobs, blob_pieces, blob_uses CASCADE")
    assert await migrate(database, tmp_path / "back") == (1, 0, [])
