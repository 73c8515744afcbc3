"""What a later release may have written is refused as unsupported, and is never repaired away."""

import json

import pytest

from persistence.errors import Unsupported
from tests.support import Host, event, frame, message, turn

pytestmark = pytest.mark.contract

TEXT = {"type": "text", "text": "t"}
VIDEO = {"type": "video", "url": "blob:1"}


def said(**fields):
    return event("user/message", 2, message=message("new") | fields)


ADDITIONS = {
    "block type": said(content=[VIDEO]),
    "nested block type": said(content=[{"type": "tool-result", "callId": "c", "content": [VIDEO]}]),
    "block field": said(content=[TEXT | {"citations": []}]),
    "message field": said(author="critic"),
    "role": said(role="developer"),
    "longer id": said(id="x" * 201),
    "data field": event("turn/heartbeat", 2, progress=1),
    "status": event("turn/end", 2, status="paused"),
    "chunk kind": event("assistant/chunk", 2, messageId="m", kind="audio", text=""),
    "event field": event("turn/heartbeat", 2) | {"signature": "s"},
    "field of an ignorable event": event("x-note") | {"ignorable": True, "signature": "s"},
    "event type": event("turn/paused", 2),
    "turn on a label": event("session/update", 2, title="t"),
}
MISTAKES = {
    "null list": event("history/replace", 2, messages=None),
    "missing field": event("turn/end", 2),
    "wrong type": said(content="text"),
    "block with no type": said(content=[{"text": "t"}]),
}


def second_turn(*middle):
    events = [event("turn/start", 2), *middle, event("turn/end", 2, status="completed")]
    return frame({"seq": seq, "time": 1, **one} for seq, one in enumerate(events, 3))


async def store(host, *frames):
    """A session whose first turn is sound, and whose later commits are these frames."""
    host.seed("s", turn(1, message("a")), *(turn(2, message("b")) for _ in frames))
    await host.start()
    for number, replacement in enumerate(frames, 1):
        await host.overwrite_commit("s", number, replacement)


@pytest.mark.parametrize("addition", ADDITIONS.values(), ids=ADDITIONS)
async def test_an_addition_is_unsupported_and_is_not_repaired(cold, addition):
    await store(cold, second_turn(addition))
    before = await cold.stored_commits("s")
    assert (await cold.call("session.verify", sessionId="s"))["problem"]["kind"] == "unsupported"
    assert (await cold.call("session.events", sessionId="s"))["damage"]["kind"] == "unsupported"
    with pytest.raises(Unsupported):
        await cold.call("session.repair", sessionId="s")
    assert await cold.stored_commits("s") == before
    assert (await cold.call("gateway.stats"))["asideBytes"] == 0


@pytest.mark.parametrize(
    "frames",
    [[b"junk", second_turn(ADDITIONS["block type"])], [second_turn(MISTAKES["null list"], ADDITIONS["block type"])]],
    ids=["in a later frame", "in the same frame"],
)
async def test_damage_ahead_of_an_addition_does_not_get_it_repaired_away(cold, frames):
    await store(cold, *frames)
    before = await cold.stored_commits("s")
    with pytest.raises(Unsupported):
        await cold.call("session.repair", sessionId="s")
    assert await cold.stored_commits("s") == before


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
async def test_what_no_release_would_write_is_damage(cold, mistake):
    await store(cold, second_turn(mistake))
    assert (await cold.call("session.verify", sessionId="s"))["problem"]["kind"] == "damaged"
    (loss,) = (await cold.call("session.repair", sessionId="s"))["lost"]
    assert (loss["afterSeq"], "breaks the schema" in loss["cause"]) == (2, True)
    assert (await cold.call("session.verify", sessionId="s"))["problem"] is None
    assert (await cold.ids("s"))[:1] == ["a"] and "new" not in await cold.ids("s")


async def test_a_header_keeps_fields_that_this_release_does_not_know(cold):
    cold.seed("s", turn(1, message("a")), turn(2, message("b")), region="north")
    await cold.start()
    await cold.overwrite_commit("s", 1, b"junk")
    assert (await cold.call("session.repair", sessionId="s"))["repaired"]
    await cold.rebuild()
    log = await cold.gateway.store.find("s")
    assert (await log.header()).unknown_fields == {"region": "north"}


async def test_a_message_that_a_newer_replica_indexed_fails_only_what_must_understand_it(tmp_path, database):
    host = await Host(tmp_path, database).start()
    try:
        await host.new("s", message("old", "walrus"), message("new", "walrus"))
        newer = message("new", content=[VIDEO])
        await host.sql("UPDATE messages SET packed = $1 WHERE message_id = 'new'", json.dumps(newer).encode())
        assert (await host.history("s"))[-1]["message"] == newer
        assert await host.search("walrus") == ["old"]
        with pytest.raises(Unsupported):
            await host.call("history.context", sessionId="s")
    finally:
        await host.stop()
