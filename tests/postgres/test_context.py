"""What a replaced context costs PostgreSQL."""

import asyncpg

from tests.support import message

ADD_SUMMARY = """
SELECT add_summary(sid, scope, ROW('', 0, 0, 0, 'm199', 0, false, false, '', 0, '', NULL)::row_change) FROM sessions"""
ROWS_READ = "SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'messages'"


async def test_each_of_its_messages_is_looked_up_without_reading_the_session(start, database):
    host = await start(database)
    await host.new("s", message("m199"))
    settings = {"search_path": "sessiongate", "plan_cache_mode": "force_generic_plan"}
    connection = await asyncpg.connect(database, server_settings=settings)
    try:
        await connection.execute(ADD_SUMMARY)  # The plan is made while the table is small.
        await host.call("history.replace", sessionId="s", messages=[message(f"m{n}") for n in range(200)])
        async with connection.transaction():
            before = await connection.fetchval(ROWS_READ)
            await connection.execute(ADD_SUMMARY)
            assert await connection.fetchval(ROWS_READ) - before == 1
    finally:
        await connection.close()
