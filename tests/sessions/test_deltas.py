"""A replacement stores what it changes, and reads as if it had stored everything."""

import json
import shutil
from random import Random

import pytest

from gateway import Unit
from persistence.files import reader
from persistence.schema.lines import decode_line
from tests.support import busy_worker, event, message, stored_text, turn


def said(number, role=None):
    return message(f"m{number}", Random(number).randbytes(500).hex(), role or ("user", "assistant")[number % 2])


HISTORY = [said(number) for number in range(20)]
NEW = said(99)
EDITS = {
    "the same": HISTORY,
    "added at the end": [*HISTORY, NEW],
    "added at the start": [NEW, *HISTORY],
    "oldest dropped": [*HISTORY[5:], NEW],
    "summarised": [NEW, *HISTORY[12:]],
    "edited in the middle": [*HISTORY[:9], NEW | {"id": "m9"}, *HISTORY[10:]],
    "swapped in the middle": [*HISTORY[:9], NEW, *HISTORY[10:]],
    "first moved to the end": [*HISTORY[1:], HISTORY[0]],
    "last moved to the start": [HISTORY[-1], *HISTORY[:-1]],
}


async def replace(host, messages, session="s"):
    return (await host.call("history.replace", sessionId=session, messages=messages))["seq"]


async def messages(host, session="s", **params):
    return [item["message"] for item in await host.history(session, **params)]


async def stored(host, session="s"):
    """How many messages the log holds the text of, and how many rows the index has."""
    text = await stored_text(host, session)
    query = f"SELECT count(*) FROM messages JOIN sessions USING (sid) WHERE name = '{session}'"
    if host.database:
        return text.count(b'"role"'), (await host.sql(query))[0][0]
    await host.settle()
    async with host.gateway.index.cache.read() as reader:
        return text.count(b'"role"'), (await reader.fetch(query))[0][0]


@pytest.mark.contract
async def test_each_kind_of_edit_stores_only_its_new_message(host):
    for number, (name, edited) in enumerate(EDITS.items()):
        session = await host.new(f"s{number}")
        await replace(host, HISTORY, session)
        seq = await replace(host, edited, session)
        assert await stored(host, session) == (20 + (name != "the same"),) * 2, name
        versions = [1 + (one["id"] != NEW["id"]) for one in edited]
        expected = [{"message": one, "version": n, "seq": seq} for one, n in zip(edited, versions, strict=True)]
        assert await host.history(session, limit=7) == expected, name
        assert await messages(host, session, asOfSeq=seq - 1) == HISTORY, name


@pytest.mark.contract
async def test_what_was_streamed_in_a_turn_is_kept_at_its_stop_even_after_a_restart_and_in_a_fork(host):
    await host.new("s")
    for number in range(1, 11):
        start, *said_now, end = turn(number, *HISTORY[2 * number - 2 : 2 * number])
        whole = event("history/replace", number, messages=HISTORY[: 2 * number])
        await host.call("session.append", sessionId="s", events=[start, said_now[0]])
        await host.call("session.append", sessionId="s", events=[said_now[1], whole, end])
        if number == 5:
            await host.restart()
    await host.call("session.fork", sessionId="s", newSessionId="fork")
    assert await stored(host) == await stored(host, "fork") == (22, 22)  # The first history was too small.
    events = await host.events("s")
    assert events[-2]["data"] == {"messages": HISTORY} and await host.events("fork") == events
    assert (await host.call("session.events", sessionId="s", afterSeq=len(events) - 3))["events"] == events[-2:]
    assert len(await host.search(HISTORY[0]["content"][0]["text"], sessionId="s")) == 1


@pytest.mark.contract
async def test_values_that_only_python_takes_for_equal_are_stored(host):
    await host.new("s")
    for value in (1, 1.0, True, {"a": 1, "b": 2}, {"b": 2, "a": 1}):
        await replace(host, [*HISTORY, message("odd", meta={"value": value})])
        assert repr((await messages(host))[-1]["meta"]["value"]) == repr(value)


@pytest.mark.contract
async def test_versions_of_a_kept_message_come_in_pages(host, monkeypatch):
    monkeypatch.setattr("projections.history._VERSIONS_A_PAGE", 2)
    await host.new("s")
    firsts = [*[HISTORY[0]] * 4, *[NEW | {"id": "m0"}] * 3]
    seqs = [await replace(host, [first, *HISTORY[1:]]) for first in firsts]
    items, cursor = [], None
    while cursor or not items:
        page = await host.call("history.versions", sessionId="s", messageId="m0", cursor=cursor)
        items, cursor = items + page["items"], page["nextCursor"]
    assert [(item["version"], item["message"]) for item in items] == list(enumerate(firsts, 1))
    assert [item["seq"] for item in items][1:] == seqs[1:]


async def test_a_busy_cache_does_not_make_it_store_everything(host, monkeypatch):
    await host.new("s")
    with busy_worker(host, monkeypatch):
        for count in range(10, 21):
            await replace(host, HISTORY[:count])
    assert await stored(host) == (20, 20)


@pytest.mark.contract
async def test_an_applications_projection_sees_what_was_sent(host):
    image = {"type": "image", "url": "data:image/png;base64," + "AAAA" * 5000}
    await host.new("s")
    for count in (10, 20):
        await replace(host, [{"id": "picture", "role": "user", "content": [image]}, *HISTORY[:count]])

    def fold(seen, event):
        return [*seen, [len(event.data.messages), event.data.messages[0].content[0].url == image["url"]]]

    for session in ("s", "fork"):
        await host.restart()
        host.gateway.register(Unit("seen", 1, [], fold, types={"history/replace"}))
        if session == "fork":
            await host.call("session.fork", sessionId="s", newSessionId="fork")
        assert (await host.call("session.peek", sessionId=session))["projections"]["seen"] == [[11, True], [21, True]]


async def spoil_commit(host, number, *, restart=True):
    """Make one commit fail its checksum. Its text can still be read."""
    if host.database:
        last_seq = "(SELECT last_seq FROM frames ORDER BY last_seq OFFSET $1 LIMIT 1)"
        flipped = "set_byte(frame, length(frame) - 1, get_byte(frame, length(frame) - 1) # 1)"
        return await host.sql(f"UPDATE frames SET frame = {flipped} WHERE last_seq = {last_seq}", number)
    log = await host.gateway.store.find("s")
    ends = [batch.end.offset async for batch in log.read()]
    await host.settle()
    data = bytearray(host.path("s").read_bytes())
    data[ends[number + 1] - 2] ^= 1
    host.path("s").write_bytes(data)
    if restart:
        await host.restart()


@pytest.mark.parametrize("spoiled", range(3))
@pytest.mark.contract
async def test_a_repair_puts_back_what_later_deltas_keep(host, spoiled):
    await host.new("s")
    for history in (HISTORY[:10], [NEW, *HISTORY[1:15]], [NEW, *HISTORY[2:]]):
        await replace(host, history)
    await spoil_commit(host, spoiled)
    report = await host.call("session.repair", sessionId="s")
    assert report["repaired"] and report["lostMessages"] == 0
    assert await messages(host) == history


@pytest.mark.parametrize("spoiled", range(2))
async def test_without_the_cache_it_puts_back_what_still_decodes_and_marks_it(host, spoiled):
    await host.new("s")
    for count in (10, 15, 20):
        await replace(host, HISTORY[:count])
    await spoil_commit(host, spoiled)
    await host.stop()
    shutil.rmtree(host.data / "cache")
    await (await host.start()).call("session.repair", sessionId="s")
    assert await messages(host) == HISTORY
    assert (await host.page("s"))["gapAtEnd"] == {"messages": 0, "unchecked": (10, 5)[spoiled]}


@pytest.mark.contract
async def test_what_version_2_adds_to_an_old_log_has_a_type_that_an_earlier_release_does_not_know(cold):
    """Such a release calls an unknown type unsupported. An unknown field or block it calls damage, and would repair."""
    cold.seed("s", turn(1, *HISTORY))
    host, file = await cold.start(), {"type": "file", "url": "elsewhere", "mediaType": "text/plain"}
    await replace(host, HISTORY)
    await host.call("session.append", sessionId="s", events=[event("x-note", like=file)])
    image, result = {"type": "image", "url": "data:," + "a" * 5000}, {"type": "tool-result", "callId": "c"}
    for block in ({"type": "data", "value": file}, file, image, result | {"content": [file]}):
        await host.call("history.upsert", sessionId="s", message={"id": "m0", "role": "user", "content": [block]})
    lines = [json.loads(line) for line in (await stored_text(host)).splitlines()[-6:]]
    assert [line["type"] for line in lines] == [
        "v2:history/replace",
        "x-note",
        "message/upsert",
        *["v2:message/upsert"] * 3,
    ]
    assert all(line.keys() <= {"type", "seq", "time", "data", "ignorable"} for line in lines)


@pytest.mark.contract
async def test_a_message_that_has_decayed_unnoticed_is_stored_again(host):
    await host.new("s", HISTORY[0])
    await host.call("history.append", sessionId="s", messages=HISTORY[1:])
    await host.settle()
    await spoil_commit(host, 0, restart=False)
    edited = message("m0", "edited")
    events = [event("message/upsert", message=edited), event("history/replace", messages=[*HISTORY[1:], edited])]
    await host.call("session.append", sessionId="s", events=events)
    assert await messages(host) == [*HISTORY[1:], edited]


async def test_a_repair_that_cannot_tell_which_messages_a_delta_kept_leaves_a_gap(host):
    await host.new("s")
    await replace(host, HISTORY)
    await host.settle()
    await host.stop()
    older_cache = shutil.copytree(host.data / "cache", host.data.parent / "older")
    await replace(await host.start(), HISTORY[5:])
    await spoil_commit(host, 0, restart=False)
    await host.stop()
    shutil.rmtree(host.data / "cache")
    older_cache.rename(host.data / "cache")
    await (await host.start()).call("session.repair", sessionId="s")
    assert await messages(host) == HISTORY
    assert (await host.page("s"))["gapAtEnd"] == {"messages": 0, "unchecked": 20}


async def test_finding_kept_messages_decodes_no_large_commit_around_them(host, monkeypatch):
    await host.new("s")
    for one in HISTORY[:5]:
        large = event("x-large", text=Random(one["id"]).randbytes(200_000).hex())
        await host.call("session.append", sessionId="s", events=[large])
        await host.call("history.append", sessionId="s", messages=[one])
    decoded = []
    monkeypatch.setattr(reader, "decode_line", lambda line: decoded.append(len(line)) or decode_line(line))
    await replace(host, HISTORY[:5])
    assert await stored(host) == (5, 5) and 0 < max(decoded) < 2000
