"""The table `usage`: rows that an earlier release did not write, and what a purge leaves."""

from tests.postgres.upgrade import hold_back_renewal, undo_later_rows
from tests.support import T0, turn
from tests.usage.test_totals import inputs, reply


async def test_missing_rows_are_made_even_if_this_release_writes_first(cold, database, monkeypatch):
    cold.database = database
    cold.seed("s", turn(1, reply("a", 1), reply("b", 20, model="walrus")))
    with monkeypatch.context() as patch:
        hold_back_renewal(patch)
        host = await cold.start()
        await undo_later_rows(host)
        await host.call("history.upsert", sessionId="s", message=reply("a", 300))
        await host.gateway.index.outdated._count()
        assert (await host.call("gateway.usage"))["pending"] == 1
    await host.restart()
    assert await inputs(host, before=T0 + 1) == {"s": 320}

    await host.sql("ANALYZE")
    await host.call("session.delete", sessionId="s", purge=True)
    assert await host.sql("SELECT FROM usage") == []
    sampled = {name for (name,) in await host.sql("SELECT attname FROM pg_stats WHERE tablename = 'usage'")}
    assert "input" in sampled and not sampled & {"model", "key", "fingerprint"}
