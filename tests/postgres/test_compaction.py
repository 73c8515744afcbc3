from persistence.postgres.log import PostgresLog
from tests.support import message


async def test_a_replica_that_another_overtakes_in_compacting_reports_no_damage(start, database, monkeypatch):
    slow, quick = await start(database), await start(database)
    await slow.new("s")
    for number in range(6):
        await slow.call("history.append", sessionId="s", messages=[message(f"m{number}")])
    events, fetch_frames = await slow.events("s"), PostgresLog.fetch_frames

    async def overtaken_after_two_frames(log, after, count=None):
        if count:  # Only a compaction leaves this out.
            return await fetch_frames(log, after, count)
        monkeypatch.undo()
        rows = await fetch_frames(log, after, 2)
        await quick.call("session.compact", sessionId="s")
        return rows

    monkeypatch.setattr(PostgresLog, "fetch_frames", overtaken_after_two_frames)
    await slow.call("session.compact", sessionId="s")
    assert await slow.events("s") == events
