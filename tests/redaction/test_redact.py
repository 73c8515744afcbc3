import asyncio
import json
import logging
import secrets
from urllib.parse import quote

import pytest

from gateway.sessions.redaction import run
from gateway.settings import Model
from persistence.errors import InvalidParams, NotFound, StorageError
from tests.redaction.traces import KEY, MARK, data_url, download, places_of, redacted, upload, with_file
from tests.runners.stand_in import StandIn, delta
from tests.support import Host, chunk, event, frame, message, turn, until
from tests.users.people import SECRET, sign_in, token

SAID = f"before {KEY} after"


@pytest.fixture
async def other_replica(host):
    """A data folder has only its one gateway."""
    other = Host(host.data, host.database)
    yield await other.start() if host.database else host
    await other.stop()


async def text_of(host, session_id):
    return [item["message"]["content"][0]["text"] for item in await host.history(session_id)]


def rewritten(report):
    return sorted((item["sessionId"], item["deletedAt"] is not None) for item in report["items"])


def left(report):
    return sorted((item["sessionId"] or "", item["kind"]) for item in report["left"])


@pytest.mark.contract
async def test_the_text_goes_from_every_field_and_all_else_stays(host, caplog):
    caplog.set_level(logging.INFO)
    free = {f"key {KEY}": [SAID, {"deep": KEY}], "n": 1}
    call = {"type": "tool-call", "id": "c", "name": SAID, "arguments": json.dumps({"a": SAID}), "meta": free}
    blocks = [
        {"type": "reasoning", "text": SAID},
        {"type": "data", "value": free},
        {"type": "image", "url": f"https://example.com/?k={KEY}"},
        {"type": "file", "url": "file:///a", "mediaType": "text/plain", "name": SAID},
    ]
    result = {"type": "tool-result", "callId": "c", "content": blocks, "code": SAID}
    events = [
        event("turn/start", 1),
        event("user/message", 1, message=message("q", "x" * 64 + KEY, meta=free, source={"kind": "user", "at": KEY})),
        event("assistant/message", 1, message={"id": "a", "role": "assistant", "content": [call]}, usage=free),
        event("tool/result", 1, message={"id": "r", "role": "tool", "content": [result]}),
        event("turn/end", 1, status="failed", error=SAID),
        event("message/upsert", message=message("q", "edited"), reason=SAID),
        event("history/replace", messages=[message("q", SAID), message("b", SAID)]),
        event("history/replace", messages=[message("q", SAID), message("b", SAID), message("c", "harbour")]),
        event("context/replace", messages=[message("summary", SAID)]),
        event("session/update", title=SAID, tags=[KEY], meta=free),
        event(f"x-{KEY}", **free),
    ]
    await host.new("s", cwd=f"/home/{KEY}")
    written = await host.call("session.append", sessionId="s", events=events, opId="op")

    async def reads():
        versions = await host.call("history.versions", sessionId="s", messageId="q")
        context = await host.call("history.context", sessionId="s")
        return await host.events("s"), await host.history("s"), versions["items"], context, await host.rows()

    assert await host.search("kx7lighthouse")
    before = await reads()
    report = await host.call("session.redact", sessionId="s", text=KEY)
    assert await places_of(host) == set()
    assert list(await reads()) == redacted(before)
    assert (rewritten(report), report["left"]) == ([("s", False)], [])
    assert report["replacements"] == json.dumps(before[0]).count(KEY) + 1
    assert (await host.search("kx7lighthouse"), await host.search("harbour")) == ([], ["c"])
    assert await host.call("session.append", sessionId="s", events=events, opId="op") == written
    assert "lighthouse" not in caplog.text


@pytest.mark.contract
async def test_a_session_redaction_covers_forks_and_the_trash_and_nothing_else(host):
    await host.new("s", message("old", "x" * 64 + KEY))  # Its title holds only a piece of the text.
    await host.call("session.delete", sessionId="s")
    await host.new("s", message("m", SAID))
    await host.call("session.fork", sessionId="s", newSessionId="child")
    await host.call("session.fork", sessionId="child", newSessionId="grandchild")
    await host.call("session.delete", sessionId="child")
    await host.new("other", message("m", SAID))
    times = [item["deletedAt"] for item in (await host.call("trash.list"))["items"]]

    report = await host.call("session.redact", sessionId="s", text=KEY)
    assert rewritten(report) == [("child", True), ("grandchild", False), ("s", False), ("s", True)]
    assert await text_of(host, "other") == [SAID]
    trash = (await host.call("trash.list"))["items"]
    assert [item["deletedAt"] for item in trash] == times
    assert [item["session"]["title"] for item in trash] == [redacted(SAID), "x" * 64 + MARK]
    await host.call("session.delete", sessionId="other", purge=True)
    assert await places_of(host) == set()
    await host.call("session.restore", sessionId="child")
    assert await text_of(host, "child") == [redacted(SAID)]
    with pytest.raises(NotFound):
        await host.call("session.redact", sessionId="none", text=KEY)


@pytest.mark.contract
async def test_a_gateway_redaction_touches_only_the_callers_logs_that_hold_the_text(cold):
    await cold.start(jwt_secret=SECRET)
    ann, bob = await sign_in(cold, token("ann")), await sign_in(cold, token("bob"))
    for user in (ann, bob, cold):
        await user.new("s", message("m", SAID))
    await ann.new("clean", message("m"))
    await cold.restart(jwt_secret=SECRET)
    ann, bob = await sign_in(cold, token("ann")), await sign_in(cold, token("bob"))
    follower, bobs_upload = await ann.socket(), await upload(bob, KEY.encode())
    for id in ("s", "clean"):
        await follower.call("session.subscribe", sessionId=id, afterSeq=2)

    assert rewritten(await ann.call("gateway.redact", text=KEY)) == [("s", False)]
    assert len(cold.gateway.actors) == 1
    assert [await text_of(user, "s") for user in (ann, bob, cold)] == [[redacted(SAID)], [SAID], [SAID]]
    assert await download(bob, bobs_upload) == KEY.encode()
    note = await follower.note()
    assert (note["method"], note["params"]["sessionId"]) == ("session.closed", "s")
    await ann.call("history.append", sessionId="clean", messages=[message("n")])
    assert (await follower.note())["params"]["events"][0]["seq"] == 3


@pytest.mark.contract
async def test_an_open_turn_goes_on_with_its_split_chunks_redacted(host):
    await host.new("s")
    pieces = [one for letter in SAID for one in (chunk(letter), chunk(letter, kind="reasoning"), event("x-tick"))]
    socket = await host.socket()
    await socket.send("session.append", sessionId="s", events=[event("turn/start", 1), *pieces])
    assert (await socket.call("session.redact", sessionId="s", text=KEY))["replacements"] == 2

    events = await host.events("s")
    texts = [one["data"]["text"] for one in events if one["data"].get("kind") == "text"]
    assert (len(events), "".join(texts)) == (len(pieces) + 1, redacted(SAID))
    await host.call("session.append", sessionId="s", events=[chunk("!"), event("turn/end", 1, status="completed")])
    (item,) = await host.history("s")
    assert [block["text"] for block in item["message"]["content"]] == [redacted(SAID) + "!", redacted(SAID)]
    assert await places_of(host) == set()


@pytest.mark.parametrize("finishes", [True, False])
@pytest.mark.contract
async def test_a_models_reply_may_finish_first_or_is_stopped(cold, monkeypatch, finishes):
    monkeypatch.setattr(run, "_REPLY_SECONDS", 30 if finishes else 0.05)
    async with StandIn() as model:
        await cold.start(model=Model(model.url, "tiny", None, "made-up"))
        model.scripts.append([delta(content=SAID), go := asyncio.Event(), delta(content=KEY), delta("stop")])
        await cold.new("s")
        await cold.call("session.prompt", sessionId="s", content=KEY)
        while not (await cold.call("session.open", sessionId="s"))["drafts"]:
            await asyncio.sleep(0.01)
        redaction = asyncio.ensure_future(cold.call("gateway.redact", text=KEY))
        if finishes:
            await asyncio.wait([redaction], timeout=0.2)
            go.set()
        assert (await redaction)["items"][0]["stoppedReply"] is not finishes
        assert await text_of(cold, "s") == [MARK, redacted(SAID) + MARK * finishes]
        assert (len(model.requests), await places_of(cold)) == (1, set())


@pytest.mark.contract
async def test_text_attachments_are_replaced_by_redacted_copies(host):
    small, large = SAID.encode(), b"caf\xe9 " * 52_426 + SAID.encode()  # The text lies across two pieces of this.
    wrapped = data_url(large)[:99] + "\n" + data_url(large)[99:]
    link, unused, clean = [await upload(host, content) for content in (SAID.encode("utf-16"), small + b"!", b"clean")]
    urls = [
        data_url(small),
        data_url(large),
        f"data:,{quote(SAID, '')}",
        f"data:,{'é' * 5000}{quote(KEY, '')}",
        wrapped,
    ]
    await host.new(
        "s", *(with_file(str(at), url) for at, url in enumerate([*urls, link])), message("m", f"[a]({link})")
    )

    report = await host.call("gateway.redact", text=KEY)
    *files, last = [item["message"]["content"][0] for item in await host.history("s")]
    *inline, new_link = [block["url"] for block in files]
    small, large = (content.replace(KEY.encode(), MARK.encode()) for content in (small, large))
    percent = [f"data:,before%20{MARK}%20after", f"data:,{'é' * 5000}{MARK}"]
    assert inline == [data_url(small), data_url(large), *percent, data_url(large)]
    assert (await download(host, new_link), last["text"]) == (redacted(SAID).encode("utf-16"), f"[a]({new_link})")
    assert [await download(host, one) for one in (link, unused, clean)] == [None, None, b"clean"]
    assert (report["removedUploads"], report["left"], await places_of(host)) == (1, [], set())
    assert (await host.call("session.verify", sessionId="s"))["problem"] is None
    stored = [event async for batch in (await host.gateway.store.find("s")).read() for event in batch.events]
    detached = [one.data.message.content[0].url for one in stored if "#" in str(one.data)]
    assert [int(url[url.index("#") + 1 : url.index(",")]) for url in detached] == [len(inline[at]) for at in (1, 3, 4)]


@pytest.mark.contract
async def test_what_cannot_be_removed_is_reported(host):
    binary, shared = await upload(host, b"\0" + KEY.encode()), await upload(host, SAID.encode())
    await host.new(f"id {KEY}", with_file("a", binary), with_file("b", shared))
    await host.new("other", with_file("b", shared))
    report = await host.call("session.redact", sessionId=f"id {KEY}", text=KEY)
    assert left(report) == [(f"id {MARK}", kind) for kind in ("binary_attachment", "session_id", "shared_attachment")]
    assert KEY not in json.dumps(report)
    assert [await download(host, link) for link in (binary, shared)] == [b"\0" + KEY.encode(), SAID.encode()]


@pytest.mark.contract
async def test_a_damaged_log_is_reported_and_its_original_goes_after_the_repair(cold):
    frames = cold.seed("s", *(turn(n, message(f"m{n}", SAID if n == 1 else "sound")) for n in (1, 2, 3)))
    cold.seed("newer", turn(1, message("m")), [event("turn/start", 2)])
    await cold.start()
    await cold.settle()
    await cold.stop()
    await cold.overwrite_commit("s", 1, frames[2][:-1] + bytes([frames[2][-1] ^ 1]))
    await cold.overwrite_commit("newer", 1, frame([{"type": "later/kind", "seq": 3, "time": 1, "data": {}}]))
    await cold.start()
    before = await cold.stored_commits("s")
    assert left(await cold.call("gateway.redact", text=KEY)) == [("newer", "unsupported"), ("s", "damaged")]
    assert await cold.stored_commits("s") == before

    original = (await cold.call("session.repair", sessionId="s"))["original"]
    assert (await cold.call("session.redact", sessionId="s", text="not there"))["removedOriginals"] == []
    assert (await cold.call("session.redact", sessionId="s", text=KEY))["removedOriginals"] == [original]
    assert await text_of(cold, "s") == [redacted(SAID), "sound", "sound"]
    assert await places_of(cold) == set()


async def test_a_torn_tail_goes_only_if_it_holds_the_text(cold):
    for name, text in (("s", KEY), ("other", "innocent")):
        frames = cold.seed(name, turn(1, message("m")), turn(2, message("n", text)))
        cold.path(name).write_bytes(b"".join(frames)[:-2])
    await cold.start()
    (removed,) = (await cold.call("gateway.redact", text=KEY))["removedOriginals"]
    (kept,) = await places_of(cold, "innocent")
    assert (removed[:8], kept[6:12], await places_of(cold)) == ("aside/s.", "other.", set())


async def test_a_log_that_was_cut_short_keeps_what_only_the_index_has_until_it_is_repaired(cold):
    frames = cold.seed("s", turn(1, message("a")), turn(2, message("b", SAID)), logId="one")
    await cold.start()
    await cold.settle()
    await cold.stop()
    cold.path("s").write_bytes(b"".join(frames[:-1]))
    await cold.start()
    assert left(await cold.call("gateway.redact", text=KEY)) == [("s", "damaged")]
    await cold.call("session.repair", sessionId="s")
    assert left(await cold.call("gateway.redact", text=KEY)) == []
    assert (await text_of(cold, "s"), await places_of(cold)) == (["a", redacted(SAID)], set())


@pytest.mark.contract
async def test_a_replaced_history_is_still_stored_once(host):
    history = [message(f"m{n}", f"{secrets.token_hex(1000)} {KEY}") for n in range(40)]
    await host.new("s")
    for count in range(1, len(history) + 1):
        await host.call("history.replace", sessionId="s", messages=history[:count])
    before, size = await host.events("s"), len(await host.stored_commits("s"))
    await host.call("session.redact", sessionId="s", text=KEY)
    assert await host.events("s") == redacted(before)
    assert len(await host.stored_commits("s")) <= size


@pytest.mark.parametrize("text", ["user", "text", "role", "kind", "completed", "message", "1700"])
async def test_words_of_the_schema_leave_a_readable_log(cold, text):
    cold.seed(
        "s", turn(1, message("m", f"a {text}", source={"kind": "user"})), [event("session/update", title=text * 50)]
    )
    await cold.start()
    await cold.call("gateway.redact", text=text)
    assert (await cold.call("session.verify", sessionId="s"))["problem"] is None
    assert await cold.history("s") == [
        {**(await cold.history("s"))[0], "message": message("m", f"a {MARK}", source={"kind": "user"})}
    ]


@pytest.mark.contract
async def test_ids_and_keys_stay_distinct_and_within_their_limits(host):
    ids = ["abcd", MARK, "abcd" * 50, "%61bcd"]
    await host.new("s", *(message(id, "first") for id in ids), title="abcd" * 125, meta={"abcd": 1, MARK: 2})
    await host.call("history.upsert", sessionId="s", message=message("abcd", "second"), opId="op abcd")
    await host.call("history.retract", sessionId="s", messageIds=["%61bcd"])
    await host.call("session.redact", sessionId="s", text="abcd")
    await host.rebuild()
    assert [item["version"] for item in await host.history("s")] == [2, 1, 1]
    row = (await host.rows())["s"]
    assert (row["title"], sorted(row["meta"].values()), row["meta"][MARK]) == (MARK * 50, [1, 2], 2)
    assert "abcd" not in json.dumps(await host.events("s"))


async def test_a_text_that_cannot_be_redacted_is_refused_without_being_quoted(host):
    for text in ["", " a b ", "dact", f"a {MARK}", "d]hunter2", "hunter2[re", "hunter2" * 3000]:
        with pytest.raises(InvalidParams) as refusal:
            await host.call("gateway.redact", text=text)
        assert "hunter2" not in str(refusal.value)
    assert (await host.call("gateway.status"))["unfinishedRedactions"] == []


@pytest.mark.contract
async def test_writes_during_a_redaction_are_all_kept(host, other_replica):
    await host.new("s", *(message(f"m{n}", SAID * 50) for n in range(300)))
    redaction, count = asyncio.ensure_future(host.call("gateway.redact", text=KEY)), 0
    while not redaction.done():
        await other_replica.call("history.append", sessionId="s", messages=[message(f"n{count}")])
        count += 1
    assert (redaction.result()["replacements"], len(await host.ids("s"))) == (15_000, 300 + count)


@pytest.mark.contract
async def test_a_redaction_that_was_cut_short_is_reported_until_it_is_run_again(host, monkeypatch, caplog):
    async def die(*args):
        raise StorageError("the database went away")

    await host.new("s", with_file("f", await upload(host, SAID.encode())))
    await host.call("session.fork", sessionId="s", newSessionId="t")
    await host.call("session.delete", sessionId="t")
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(host.gateway.store.trash, "replace", die)
        await host.call("session.redact", sessionId="s", text=KEY)
    await host.restart()
    await until(lambda: "redaction of the session s has not finished" in caplog.text)
    await host.call("session.redact", sessionId=await host.new("other"), text=KEY)
    assert (await host.call("gateway.status"))["unfinishedRedactions"] == ["s"]
    assert rewritten(await host.call("session.redact", sessionId="s", text=KEY)) == [("t", True)]
    assert ((await host.call("gateway.status"))["unfinishedRedactions"], await places_of(host)) == ([], set())
