"""Replacing a prompt, retrying, listing branches and restoring them."""

import base64
import random

import pytest

from gateway.sessions import branching
from persistence.errors import Conflict, InvalidParams, NotFound, TurnOpen
from projections import row_slices
from projections.folds.imports import GROWN, IMPORT_RUNNER
from tests.support import busy_worker, chunk, event, message, set_clock, turn

SUMMARY = message("summary", source={"kind": "compaction"})
TALK = ["p1", "a1", "p2", "a2", "p3", "a3"]


def said(id, **fields):
    """A prompt, or a reply if the id starts with `a`."""
    return message(id, role="assistant" if id[0] == "a" else "user", **fields)


def calling(id):
    return said(id) | {"content": [{"type": "tool-call", "id": "c", "name": "grep", "arguments": "{}"}]}


class Session:
    def __init__(self, host):
        self.host = host

    async def __call__(self, method, **params):
        return await self.host.call(method, sessionId="s", **params)

    async def append(self, *events):
        return await self("session.append", events=events)

    async def answer(self, started, reply):
        await self.append(*turn(started["turn"], reply)[1:])

    async def compact(self, *kept):
        await self.append(event("context/replace", messages=[SUMMARY, *map(said, kept)]))

    async def ids(self, **params):
        return await self.host.ids("s", **params)

    async def context(self):
        return [one["id"] for one in (await self("history.context"))["messages"]]

    async def branches(self, *fields):
        items = (await self("history.branches", limit=1000))["items"]
        return [tuple(one[field] for field in fields) for one in items] if fields else items


@pytest.fixture
async def s(host):
    await host.new("s", *map(said, TALK))
    return Session(host)


@pytest.mark.contract
async def test_a_replaced_prompt_becomes_a_branch_and_each_can_be_restored(s, monkeypatch):
    set_clock(monkeypatch, lambda: 2_000_000_000_000)
    before = (await s("session.peek"))["seq"]
    edit = {"content": "other", "messageId": "q", "replaces": "p2", "opId": "edit", "baseSeq": before}
    started = await s("session.prompt", **edit)
    assert started == {"seq": before + 3, "turn": 4, "messageId": "q"}
    await s.answer(started, said("aq"))
    assert await s("session.prompt", **edit) == started
    assert await s.ids() == await s.context() == ["p1", "a1", "q", "aq"]
    shown = {"seq": before, "time": 2_000_000_000_000, "reason": "edit", "afterMessageId": "a1", "count": 4}
    assert await s.branches() == [shown | {"firstMessageId": "p2", "role": "user", "preview": "p2", "restored": False}]
    assert await s.ids(asOfSeq=before) == TALK

    with pytest.raises(Conflict, match="after baseSeq"):
        await s("history.restore", asOfSeq=before, baseSeq=before)
    restored = await s("history.restore", asOfSeq=before, opId="back")
    assert await s("history.restore", asOfSeq=before) == restored, "there is nothing more to write"
    assert await s.ids() == await s.context() == TALK
    assert (await s("session.peek"))["session"]["messageCount"] == 6
    assert [item["version"] for item in await s.host.history("s")][:3] == [1, 1, 2], "the shared start is left alone"
    listed = await s.branches("reason", "afterMessageId", "firstMessageId", "count", "restored")
    assert listed == [("restore", "a1", "q", 2, False), ("edit", "a1", "p2", 4, True)]

    await s("history.restore", asOfSeq=(await s.branches())[0]["seq"])
    assert await s("history.restore", asOfSeq=before, opId="back") == restored
    assert await s.ids() == ["p1", "a1", "q", "aq"]


@pytest.mark.contract
async def test_refusals_name_their_cause_and_write_nothing(s):
    before = await s.host.events("s")
    for error, cause, method, params in [
        (NotFound, "no message 'x'", "session.prompt", {"content": "q", "replaces": "x"}),
        (InvalidParams, "'a1' is not a prompt", "session.prompt", {"content": "q", "replaces": "a1"}),
        (Conflict, "'p1' is already", "session.prompt", {"content": "q", "replaces": "p2", "messageId": "p1"}),
        (Conflict, "has not reached seq 99", "history.restore", {"asOfSeq": 99}),
        (InvalidParams, "not a cursor", "history.branches", {"cursor": "x"}),
        (InvalidParams, "only the gateway", "session.append", {"events": [event("turn/retry", 4)]}),
    ]:
        with pytest.raises(error, match=cause):
            await s(method, **params)
    assert await s.host.events("s") == before
    await s("session.prompt", content="again", replaces="p3", messageId="p3")
    assert await s.branches("firstMessageId", "restored") == [("p3", False)]
    for method, params in [("session.retry", {}), ("history.restore", {"asOfSeq": 0})]:
        with pytest.raises(TurnOpen):
            await s(method, **params)
    with pytest.raises(NotFound, match="no prompt"):
        await s.host.call("session.retry", sessionId=await s.host.new("other", said("a1")))


@pytest.mark.contract
async def test_pipelined_calls_each_see_those_before(s):
    socket = await s.host.socket()
    calls = [
        ("history.append", {"messages": [said("p4"), said("a4"), said("p5")]}),
        ("session.prompt", {"content": "q", "messageId": "q", "replaces": "p4"}),
        ("session.append", {"events": turn(6, said("aq"))[1:]}),
        ("session.retry", {}),
        ("session.append", {"events": turn(7, said("ar"))[1:]}),
        ("history.branches", {}),
    ]
    sent = [await socket.send(method, sessionId="s", **params) for method, params in calls]
    *_, listed = [(await socket.reply(id))["result"] for id in sent]
    assert [(one["firstMessageId"], one["count"]) for one in listed["items"]] == [("aq", 1), ("p4", 3)]
    assert await s.ids() == [*TALK, "q", "ar"]


@pytest.mark.parametrize("how", ["message", "draft", "upsert"])
@pytest.mark.contract
async def test_a_retry_keeps_the_old_reply_until_there_is_a_new_one(s, how):
    injected = said("notes", source={"kind": "file"})
    await s("history.append", messages=[said("p4"), injected, said("a4"), said("a4 more")])
    started = await s("session.retry")
    assert (started["turn"], started["messageId"]) == (5, "p4")
    await s.append(chunk("New", 5, "a5"))
    await s.host.restart()
    assert (await s("session.peek"))["projections"]["oldReply"] == ["a4", "a4 more"]
    assert await s.ids() == [*TALK, "p4", "notes", "a4", "a4 more"]
    assert await s.context() == [*TALK, "p4", "notes"]
    assert [one["id"] for one in (await s("history.context", maxTokens=9999))["messages"]] == await s.context()

    if how == "draft":
        await s.append(event("turn/end", 5, status="completed"))
    else:
        await s.append(event("message/upsert" if how == "upsert" else "assistant/message", 5, message=said("a5")))
        await s("session.stop")
    assert await s.ids() == await s.context() == [*TALK, "p4", "notes", "a5"]
    ((seq, *rest),) = await s.branches("seq", "reason", "afterMessageId", "role", "count")
    assert rest == ["retry", "notes", "assistant", 2]
    await s("history.restore", asOfSeq=seq)
    assert await s.ids() == [*TALK, "p4", "notes", "a4", "a4 more"]


@pytest.mark.parametrize("how", ["failed", "stopped", "discarded", "timed out", "interrupted message"])
async def test_an_unfinished_retry_leaves_the_old_reply_and_becomes_a_branch(s, how, monkeypatch):
    await s("session.retry")
    await s.append(chunk("Half", 4, "a4"))
    if how == "interrupted message":
        await s.append(event("assistant/message", 4, message=message("a4", "Half", "assistant", interrupted=True)))
    if how == "timed out":
        set_clock(monkeypatch, lambda: 9_000_000_000_000)
        await s("session.open")
    elif how == "failed":
        await s.append(event("turn/end", 4, status="failed"))
    else:
        await s("session.stop", discard=how == "discarded")
    assert await s.ids() == await s.context() == TALK
    ((seq, *rest),) = await s.branches("seq", "reason", "afterMessageId", "preview")
    assert rest == ["unfinished retry", "a3", "Half"]
    await s("history.restore", asOfSeq=seq)
    assert await s.ids() == await s.ids(asOfSeq=seq) == [*TALK, "a4"]


@pytest.mark.parametrize("content", [[], " ", [{"type": "reasoning", "text": "Hm."}]])
async def test_a_message_that_says_nothing_replaces_the_old_reply_only_once_it_is_filled_in(s, content):
    await s("session.retry")
    await s.append(event("assistant/message", 4, message=said("a4") | {"content": content}))
    assert await s.ids() == [*TALK, "a4"]
    await s.append(event("message/upsert", 4, message=said("a4")), event("turn/end", 4, status="completed"))
    assert await s.ids() == [*TALK[:-1], "a4"]


async def test_a_retry_with_nothing_on_one_side_takes_nothing_out(s):
    await s("session.retry")
    await s.append(event("turn/end", 4, status="completed"))
    await s("history.append", messages=[said("p4")])
    await s("session.retry")
    await s.append(chunk("Half", 6, "a4"))
    await s("session.stop")
    assert (await s.ids(), await s.branches()) == ([*TALK, "p4", "a4"], [])


@pytest.mark.parametrize("method", ["session.prompt", "session.retry", "history.restore"])
async def test_an_imported_turn_that_is_running_gives_way_with_all_that_closing_it_adds(s, method):
    before = (await s("session.peek"))["seq"]
    _, *messages, _ = turn(4, said("p4"), calling("a4"))
    await s.append(event("turn/start", 4, runner=IMPORT_RUNNER), *messages)
    params = {"session.prompt": {"content": "q", "messageId": "p4", "replaces": "p4"}, "session.retry": {}}
    started = await s(method, opId="op", **params.get(method, {"asOfSeq": before}))
    if method in params:
        await s.answer(started, said("a5"))
    assert await s.ids() == ([*TALK, "p4", "a5"] if method in params else TALK)
    assert await s.branches("preview", "count") == [("grep", 2) if method == "session.retry" else ("p4", 3)]


@pytest.mark.contract
async def test_a_summary_of_older_turns_stays_in_the_context(s):
    before = (await s("session.peek"))["seq"]
    await s.compact("p3", "a3")
    started = await s("session.retry")
    assert await s.context() == ["summary", "p3"]
    await s.answer(started, said("a4"))
    await s.answer(await s("session.prompt", content="q", messageId="q", replaces="p3"), said("aq"))
    assert await s.context() == ["summary", "q", "aq"]
    await s("history.restore", asOfSeq=before)
    assert await s.context() == ["summary", "p3", "a3"]
    await s("history.retract", messageIds=["p3"])
    await s("history.restore", asOfSeq=before)
    assert (await s.ids(), await s.context()) == (TALK, ["summary", "p3", "a3"])


@pytest.mark.contract
async def test_a_summary_that_covers_withdrawn_turns_leaves_the_context(s):
    await s.compact("a3")
    await s("session.retry")
    assert await s.context() == TALK[:-1], "the prompt had been summarised"
    await s("session.stop")
    assert (await s.context(), await s.branches()) == (TALK, [])

    await s.compact("p3", "a3")
    await s.answer(await s("session.prompt", content="q", messageId="q", replaces="p2"), said("aq"))
    assert await s.context() == ["p1", "a1", "q", "aq"]
    await s.compact()
    await s("history.restore", asOfSeq=(await s.branches())[0]["seq"])
    assert await s.ids() == await s.context() == TALK
    assert await s.branches("afterMessageId", "firstMessageId", "count") == [("a1", "q", 2), ("a1", "p2", 4)]


@pytest.mark.contract
async def test_restoring_stores_little_and_keeps_attachments_and_usage(host):
    s, noise = Session(host), random.Random(1)
    image = {"type": "image", "url": "data:image/png;base64," + base64.b64encode(noise.randbytes(9000)).decode()}
    paid = said("a0", meta={"model": "m", "usage": {"inputTokens": 10, "outputTokens": 5}}) | {"content": [image]}
    await host.new("s", said("p0"), paid, *(message(f"m{n}", noise.randbytes(500).hex()) for n in range(100)))
    whole, before = [item["message"] for item in await host.history("s")], (await s("session.peek"))["seq"]
    await host.settle()
    usage = await host.call("gateway.usage")
    for ids in (["a0"], ["m98", "m99"]):
        await s("history.retract", messageIds=ids)
        size = len(await host.stored_commits("s"))
        await s("history.restore", asOfSeq=before)
        assert len(await host.stored_commits("s")) - size < 2000
        assert [item["message"] for item in await host.history("s")] == whole
    await s("history.restore", asOfSeq=-1)
    await s("history.restore", asOfSeq=before)
    await host.rebuild()
    assert [item["message"] for item in await host.history("s")] == whole
    await host.settle()
    assert await host.call("gateway.usage") == usage


@pytest.mark.contract
async def test_long_branches_are_read_in_slices_and_too_long_a_rewrite_is_refused(s, monkeypatch):
    monkeypatch.setattr(row_slices, "_SLICE_ROWS", 4)
    replies = [f"a3 {n}" for n in range(41)]
    before = (await s("history.append", messages=[said(id) for id in replies]))["seq"]
    await s.answer(await s("session.retry"), said("a4"))
    await s("history.restore", asOfSeq=before)
    assert await s.ids() == TALK + replies
    monkeypatch.setattr(branching, "MAX_EVENT_BYTES", 1000)
    await s.answer(await s("session.prompt", content="q", messageId="q", replaces="p1"), said("aq"))
    with pytest.raises(InvalidParams, match="fork the session"):
        await s("history.restore", asOfSeq=before)
    assert await s.branches("afterMessageId", "count") == [(None, 47), ("p3", 1), ("p3", 42)]


@pytest.mark.contract
async def test_branches_are_paged_and_leave_out_what_took_nothing_away(s):
    await s("history.upsert", message=message("p1", "edited in place"))
    await s("history.retract", messageIds=["unknown"])
    await s("history.retract", messageIds=["a3"], reason=GROWN)
    await s("history.replace", messages=[said(id) for id in [*TALK, "p4"]])
    assert await s.branches() == []
    await s("history.retract", messageIds=["p4", "a1"], reason="x" * 300)
    await s("history.replace", messages=[said("p1"), said("p2"), said("a3")])
    first = await s("history.branches", limit=1)
    await s("history.retract", messageIds=["p1"])
    second = await s("history.branches", limit=1, cursor=first["nextCursor"])
    assert (first["items"] + second["items"], second["nextCursor"]) == ((await s.branches())[1:], None)
    listed = await s.branches("reason", "afterMessageId", "firstMessageId", "count")
    assert listed == [(None, None, "p1", 1), (None, "p2", "a2", 2), ("x" * 200, "p1", "a1", 2)]
    await s("session.fork", newSessionId="fork")
    assert (await s.host.call("history.branches", sessionId="fork"))["items"] == await s.branches()
    with pytest.raises(Conflict, match="another log"):
        await s.host.call("history.branches", sessionId="fork", cursor=first["nextCursor"])


@pytest.mark.contract
async def test_any_past_can_be_restored_and_the_branches_are_what_each_event_took_out(host):
    s, dice = Session(host), random.Random(2)
    await host.new("s", *(message(f"m{n}", "long " * 300) for n in range(6)))

    async def messages(**params):
        return [item["message"] for item in await host.history("s", **params)]

    for step in range(40):
        now, seq = await messages(), (await s("session.peek"))["seq"]
        new = message(f"m{dice.randrange(12)}", f"{step} " * 500)
        match dice.randrange(5) if now else 0:
            case 0:
                await s("history.upsert", message=new)
            case 1:
                await s("history.retract", messageIds=list({dice.choice(now)["id"] for _ in range(2)}))
            case 2:
                kept = [one for one in now if one["id"] != new["id"] and dice.random() < 0.8]
                kept.insert(dice.randint(0, len(kept)), new)
                await s("history.replace", messages=kept)
            case _:
                await s("history.restore", asOfSeq=(past := dice.randint(5, seq)))
                assert await messages() == await messages(asOfSeq=past)
    expected, before = [], []
    for seq in range((await s("session.peek"))["seq"] + 1):
        after = await s.ids(asOfSeq=seq)
        if gone := [id for id in before if id not in after]:
            expected.insert(0, (seq - 1, [None, *before][before.index(gone[0])], gone[0], len(gone)))
        before = after
    for _ in range(2):
        assert await s.branches("seq", "afterMessageId", "firstMessageId", "count") == expected
        await host.rebuild()


@pytest.mark.contract
async def test_a_redaction_reaches_branches_and_the_ids_of_a_retry(s):
    await s("history.retract", messageIds=["a1"], reason="the hidden word")
    await s("history.append", messages=[said("p hidden word"), said("a hidden word")])
    await s.answer(await s("session.retry"), said("a5"))
    await s("session.redact", text="hidden word")
    assert len(await s.branches()) == 2
    assert "hidden word" not in str([await s.branches(), await s.host.events("s")])


async def test_none_of_the_writes_waits_for_a_busy_index(s, monkeypatch):
    await s.host.settle()
    before = (await s("session.peek"))["seq"]
    with busy_worker(s.host, monkeypatch):
        await s("history.append", messages=[said("p4"), said("a4")])
        started = await s("session.retry")
        assert await s.context() == [*TALK, "p4"]
        await s.answer(started, said("a5"))
        before_edit = (await s("session.peek"))["seq"]
        await s.answer(await s("session.prompt", content="q", messageId="q", replaces="p3"), said("aq"))
        await s("history.restore", asOfSeq=before_edit)
        assert await s.ids() == [*TALK, "p4", "a5"]
        await s("history.restore", asOfSeq=before)
        assert await s.ids() == TALK
    assert await s.branches("firstMessageId", "count") == [("p4", 2), ("q", 2), ("p3", 4), ("a4", 1)]
