"""Listings that an earlier release made."""

import json

from tests.support import event, message, turn


async def test_they_are_made_again_at_the_start(cold, database):
    cold.database = database
    declared = event("x-origin", sessionId="s", tool="pi", relation="subagent", parentSessionId="p")
    said = turn(1, message("a"), message("b", role="assistant", meta={"model": "tiny"}))
    cold.seed("s", said, [event("message/retract", messageIds=["a", "x"]), declared | {"ignorable": True}], cwd="c:/w")
    cold.seed("decayed", [event("session/update", meta={"k": 1}), *turn(1, message("a"))], turn(2, message("b")))
    host = await cold.start()
    right = await host.rows()
    assert [right["s"][key] for key in ("tool", "model", "messageCount")] == ["pi", "tiny", 1]
    await host.overwrite_commit("decayed", 1, b"spoiled")

    await host.stop()
    for name, listing in await host.sql("SELECT name, listing FROM sessions"):
        shorter = json.dumps(json.loads(listing)[:18]).encode()  # That release knew nothing of the last fields.
        await host.sql("UPDATE sessions SET listing = $2 WHERE name = $1", name, shorter)
    await host.sql("UPDATE sessions SET outdated = true, subagent = false, workspace = NULL, facets = DEFAULT")
    await (await host.start()).settle()
    assert await host.rows() == right
    assert (list(await host.rows(topLevel=True)), list(await host.rows(cwd="C:\\W"))) == (["decayed"], ["s"])
    assert [*await host.rows(meta={"k": 1}), *await host.rows(tool="pi", model="tiny")] == ["decayed", "s"]
    assert [(one["cwd"], one["count"]) for one in (await host.call("workspace.list"))["items"]] == [("C:\\w", 1)]
