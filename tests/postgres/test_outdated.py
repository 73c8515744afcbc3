"""Listings that an earlier release made, before an upgrade or as a replica beside this one."""

import asyncio
import json

from tests.support import event, message, turn

# An earlier release knows neither the last fields of a listing, nor the last parameters of `append`.
EARLIER_APPEND = """
SELECT append(sid, state, seq, '{}', '{}', ($2, age, blank, archived, pinned, cwd, tags, runner), '{}', 'old', true)
FROM sessions WHERE name = $1"""


async def test_they_are_made_again_at_the_start_and_while_running(cold, database):
    cold.database = database
    declared = event("x-origin", sessionId="s", tool="pi", relation="subagent", parentSessionId="p")
    said = turn(1, message("a"), message("b", role="assistant", meta={"model": "tiny"}))
    cold.seed("s", said, [event("message/retract", messageIds=["a", "x"]), declared | {"ignorable": True}], cwd="c:/w")
    cold.seed("decayed", [event("session/update", meta={"k": 1}), *turn(1, message("a"))], turn(2, message("b")))
    host = await cold.start()
    right = await host.rows()
    assert [right["s"][key] for key in ("tool", "model", "messageCount")] == ["pi", "tiny", 1]
    await host.overwrite_commit("decayed", 1, b"spoiled")

    async def write_as_earlier_release():
        for name, listing in await host.sql("SELECT name, listing FROM sessions"):
            await host.sql(EARLIER_APPEND, name, json.dumps(json.loads(listing)[:18]).encode())

    await write_as_earlier_release()
    assert list(await host.rows(topLevel=True)) == ["decayed"]  # It leaves the new columns as they were.
    async with asyncio.timeout(30):
        while await host.rows() != right:
            await asyncio.sleep(0.05)

    await host.stop()
    await write_as_earlier_release()
    await host.sql("UPDATE sessions SET subagent = DEFAULT, windows_workspace = DEFAULT, more_facets = DEFAULT")
    await (await host.start()).settle()
    assert await host.rows() == right
    assert (list(await host.rows(topLevel=True)), list(await host.rows(cwd="C:\\W"))) == (["decayed"], ["s"])
    assert [*await host.rows(meta={"k": 1}), *await host.rows(tool="pi", model="tiny")] == ["decayed", "s"]
    assert [(one["cwd"], one["count"]) for one in (await host.call("workspace.list"))["items"]] == [("C:\\w", 1)]
