"""Failed turns and compactions, shown with the messages that they followed."""

import random
from itertools import pairwise

import pytest

from gateway.sessions.snapshot import take_snapshot
from tests.formats import test_codex as codex
from tests.formats.importing import import_paths
from tests.formats.reading import write_lines
from tests.redaction.traces import KEY, MARK, places_of
from tests.support import T0, busy_worker, chunk, event, message, turn


def reply(id, text=None):
    return message(id, text, "assistant")


def brief(items):
    """What each marked message shows, with an error or a summary standing for its mark."""
    return {
        item["message"]["id"]: [
            mark.get("error", mark.get("status", mark.get("summary"))) + " (retry)" * mark.get("retry", False)
            for mark in item["marks"]
        ]
        for item in items
        if "marks" in item
    }


class Chat:
    def __init__(self, host):
        self.host, self.turn = host, 0

    async def call(self, method, **params):
        result = await self.host.call(method, sessionId="s", **params)
        self.turn = result.get("turn", self.turn)
        return result

    async def append(self, *events):
        return (await self.call("session.append", events=events))["seq"]

    async def prompt(self, id, text=None, **params):
        await self.call("session.prompt", content=text or id, messageId=id, **params)

    async def start(self):
        self.turn += 1
        await self.append(event("turn/start", self.turn))

    async def answer(self, id, text=None):
        said = event("assistant/message", self.turn, message=reply(id, text))
        return await self.append(said, event("turn/end", self.turn, status="completed"))

    async def fail(self, error, draft=None):
        drafts = [chunk(error, self.turn, draft)] if draft else []
        return await self.append(*drafts, event("turn/end", self.turn, status="failed", error=error))

    async def marks(self, **params):
        return brief(await self.host.history("s", marks=True, **params))


@pytest.fixture
async def chat(host):
    await host.new("s")
    return Chat(host)


@pytest.mark.contract
async def test_pages_windows_opens_and_exports_have_them_only_when_asked(cold):
    failed = [*turn(1, message("p"))[:-1], event("turn/end", 1, status="failed", error="no\0route")]
    compacted = event("context/replace", messages=[message("gist", "So far"), reply("a")], reason="compaction")
    cold.seed("s", failed, turn(2, message("q"), reply("a")), [compacted])
    host = await cold.start()
    expected = [
        [{"type": "turn-end", "seq": 2, "time": T0, "status": "failed", "error": "no\0route"}],
        None,
        [{"type": "compaction", "seq": 7, "time": T0, "reason": "compaction", "summary": "So far"}],
    ]
    for marks in (True, False):
        pages = [
            await host.history("s", limit=1, marks=marks),
            (await host.page("s", "history.window", messageId="q", marks=marks))["items"],
            (await host.call("session.open", sessionId="s", marks=marks))["history"]["items"],
        ]
        for items in pages:
            assert [item.get("marks") for item in items] == (expected if marks else [None] * 3)
    snapshot = await host.gateway.actors.post("s", take_snapshot, "")
    assert [bool(item.marks) async for items in snapshot.items(marks=True) for item in items] == [True, False, True]
    assert not any([item.marks async for items in snapshot.items() for item in items])


@pytest.mark.contract
async def test_a_failed_prompt_keeps_its_mark_until_it_is_tried_again(chat):
    await chat.prompt("p")
    await chat.fail("first")
    await chat.prompt("q")
    failed = await chat.fail("second")
    await chat.call("session.retry")
    await chat.fail("third")
    assert await chat.marks() == {"p": ["first"], "q": ["third"]}
    await chat.call("session.retry")
    await chat.append(event("user/message", chat.turn, message=message("rules", role="system")))
    await chat.fail("fourth")
    assert await chat.marks(limit=1) == {"p": ["first"], "rules": ["fourth"]}
    await chat.call("session.retry")
    await chat.answer("a")
    assert await chat.marks(limit=1) == {"p": ["first"]}
    assert await chat.marks(asOfSeq=failed) == {"p": ["first"], "q": ["second"]}
    await chat.call("history.restore", asOfSeq=failed)
    await chat.prompt("p", replaces="p")
    await chat.answer("b")
    assert await chat.marks() == {}


@pytest.mark.contract
async def test_a_mark_follows_its_message_but_not_its_id(chat):
    await chat.prompt("p")
    failed = await chat.fail("cut off", draft="a")
    await chat.call("history.upsert", message=reply("a", "edited"))
    await chat.call("history.replace", messages=[message("first"), message("p"), reply("a", "edited again")])
    assert await chat.marks() == {"a": ["cut off"]}
    await chat.prompt("p", "changed", replaces="p")
    await chat.answer("a", "a new reply with the old id")
    assert await chat.marks() == {}
    await chat.call("history.restore", asOfSeq=failed)
    assert await chat.marks() == {"a": ["cut off"]}


@pytest.mark.contract
async def test_a_reply_shows_later_turns_only_if_they_leave_nothing_else_to_mark(chat):
    await chat.prompt("p")
    await chat.fail("own", draft="a")
    await chat.prompt("discarded")
    await chat.call("session.stop", discard=True)
    await chat.start()
    await chat.call("session.stop", discard=True)
    await chat.prompt("retracted")
    await chat.append(event("message/retract", chat.turn, messageIds=["retracted"]))
    await chat.fail("all gone")
    assert await chat.marks() == {"a": ["own"]}
    for attempt in range(3):
        await chat.call("session.retry")
        await chat.fail(f"again {attempt}", draft="b")
        await chat.start()
        await chat.fail(f"empty {attempt}")
    assert await chat.marks() == {"a": ["own", "again 2 (retry)", "empty 2"]}
    await chat.call("session.retry")
    await chat.append(event("assistant/message", chat.turn, message=reply("b")))
    await chat.call("session.stop")
    assert await chat.marks() == {"b": ["cancelled"]}


@pytest.mark.contract
async def test_a_summary_is_the_text_that_the_history_lacks(chat):
    async def compact(id, *context):
        await chat.call("history.append", messages=[message(id)])
        return await chat.append(event("context/replace", messages=context))

    marked = {"source": {"kind": "compaction"}}
    await compact("a", message("x", "one"), message("a"), message("y", "two"))
    await compact("b", message("rules", role="system"), message("z", "é" * 9000, **marked))
    await chat.call("history.append", messages=[message("told", **marked), message("extra")])
    before = await compact("c", message("rules", role="system"), message("told", **marked), message("c"))
    await chat.call("history.append", messages=[message("d"), message("e")])
    await chat.call("history.retract", messageIds=["d"])
    await chat.call("history.restore", asOfSeq=before + 6)
    assert (await chat.host.events("s"))[-1]["type"] == "context/replace"
    items = await chat.host.history("s", marks=True)
    summaries = {
        one["message"]["id"]: [mark.get("summary") for mark in one["marks"]] for one in items if "marks" in one
    }
    assert summaries == {"a": ["one\n\ntwo"], "b": ["é" * 3999 + "…"], "c": [None]}


@pytest.mark.contract
async def test_a_transcript_that_is_imported_as_it_grows_is_not_marked_where_it_paused(host, tmp_path):
    rows = [codex.head(), codex.event("task_started"), codex.said("user", "Go")]
    rows += [codex.said("assistant", "First"), codex.said("assistant", "Second"), codex.event("task_complete")]
    rows += [codex.event("task_started"), codex.said("user", "More"), codex.event("turn_aborted", reason="interrupted")]
    for count in (3, 4, 5, 6, 9):
        write_lines(tmp_path / "r.jsonl", rows[:count])
        assert [outcome async for outcome in import_paths(host.remote, [tmp_path / "r.jsonl"])]
    assert "interrupted" in [one["data"].get("status") for one in await host.events("s")]
    for _ in range(2):
        assert brief(items := await host.history("s", marks=True)) == {items[-1]["message"]["id"]: ["cancelled"]}
        await host.rebuild()


@pytest.mark.parametrize("pauses", [(), (3,), (4,), (4, 5)])
@pytest.mark.contract
async def test_a_stop_is_marked_once_wherever_the_transcript_paused(host, tmp_path, pauses):
    rows = [codex.head(), codex.event("task_started"), codex.said("user", "Go"), codex.said("assistant", "First")]
    rows += [codex.event("turn_aborted", reason="interrupted")]
    rows += [codex.event("task_started"), codex.said("user", "More"), codex.said("assistant", "Second")]
    for count in (*pauses, len(rows)):
        write_lines(tmp_path / "r.jsonl", rows[:count])
        assert [outcome async for outcome in import_paths(host.remote, [tmp_path / "r.jsonl"])]
    for _ in range(2):
        assert brief(items := await host.history("s", marks=True)) == {items[1]["message"]["id"]: ["cancelled"]}
        await host.rebuild()


@pytest.mark.contract
async def test_a_repair_keeps_those_that_it_can_read_and_explains_an_end_that_it_makes_up(cold):
    def failed(n):
        return [*turn(n, message(f"p{n}"))[:-1], event("turn/end", n, status="failed", error=f"e{n}")]

    cold.seed(
        "s", failed(1), turn(2, message("p2")), [*failed(3), event("context/replace", messages=[message("gist")])]
    )
    await (await cold.start()).settle()
    await cold.stop()
    await cold.overwrite_commit("s", 1, b"junk")
    await cold.start()
    assert (await cold.call("session.repair", sessionId="s"))["lostMessages"] == 0
    lost = "A repair closed this turn, because its real end was lost"
    for _ in range(2):
        assert await Chat(cold).marks() == {"p1": ["e1"], "p2": [lost], "p3": ["e3", "gist"]}
        await cold.rebuild()


@pytest.mark.contract
async def test_they_count_towards_the_size_of_a_page(cold):
    compacted = event("context/replace", messages=[message("gist", "🌍" * 5000)])
    cold.seed("s", *([*turn(n, message(f"p{n}")), compacted] for n in range(1, 301)))
    host = await cold.start()
    assert 250 < len((await host.page("s", limit=1000, marks=True))["items"]) <= 4 * 2**20 // 16_000
    assert len(brief(await host.history("s", marks=True))) == 300


@pytest.mark.contract
async def test_they_go_where_the_log_goes_and_lose_what_is_redacted(chat):
    host = chat.host
    await chat.prompt("p")
    await chat.fail(f"bad key {KEY}")
    await chat.append(event("context/replace", messages=[message("gist", f"uses {KEY}")]))
    await chat.call("session.fork", newSessionId="fork")
    for method in ("session.compact", "session.delete", "session.restore"):
        await chat.call(method)
    await host.rebuild()
    assert (
        await chat.marks() == brief(await host.history("fork", marks=True)) == {"p": [f"bad key {KEY}", f"uses {KEY}"]}
    )
    await host.call("session.delete", sessionId="fork", purge=True)
    await chat.call("session.redact", text=KEY)
    assert await chat.marks() == {"p": [f"bad key {MARK}", f"uses {MARK}"]}
    assert await places_of(host) == set()
    await chat.call("session.delete", purge=True)
    assert await places_of(host, "bad key", "uses [") == set()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.contract
async def test_any_sequence_of_turns_and_edits_gives_what_a_model_does(chat, seed):
    """The model keeps each message's marks by what they were for. Ids are never used twice."""
    chance, history, marks, past = random.Random(seed), [], {}, {}

    def mark(what, text):
        shown = marks.setdefault(history[-1], {})
        what = "turn" if history[-1].startswith("p") and what != "compaction" else what
        shown.pop(what, None)
        shown[what] = text

    def expected():
        answered = {one for one, after in pairwise(history) if one[0] + after[0] == "pa"}
        shown = {
            id: [text for what, text in marks.get(id, {}).items() if what == "compaction" or id not in answered]
            for id in history
        }
        return {id: texts for id, texts in shown.items() if texts}

    async def end_turn(n, old_reply):
        if chance.random() < 0.4:
            await chat.answer(f"a{n}")
            history[len(history) - old_reply :] = [f"a{n}"]
            return
        draft = chance.choice([None, f"a{n}"])
        await chat.fail(f"e{n}", draft)
        history.extend([draft] if draft and not old_reply else [])
        mark("retry" if old_reply else "own", f"e{n}" + " (retry)" * bool(old_reply))

    for n in range(50):
        prompts = [at for at, id in enumerate(history) if id.startswith("p")]
        step = chance.choice(
            [
                "prompt",
                "retry",
                "retry",
                "edit",
                "discard",
                "empty",
                "compact",
                "retract",
                "upsert",
                "replace",
                "restore",
            ]
        )
        if step == "prompt" or not prompts:
            await chat.prompt(f"p{n}")
            history.append(f"p{n}")
            await end_turn(n, 0)
        elif step == "retry":
            await chat.call("session.retry")
            await end_turn(n, len(history) - 1 - prompts[-1])
        elif step == "edit":
            at = chance.choice(prompts[-2:])
            await chat.prompt(f"p{n}", replaces=history[at])
            history[at:] = [f"p{n}"]
            await end_turn(n, 0)
        elif step == "discard":
            await chat.prompt(f"p{n}")
            await chat.call("session.stop", discard=True)
        elif step == "empty":
            await chat.start()
            await chat.fail(f"e{n}")
            mark("empty", f"e{n}")
        elif step == "compact":
            await chat.append(event("context/replace", messages=[message(f"s{n}")]))
            mark("compaction", f"s{n}")
        elif step == "retract":
            await chat.call("history.retract", messageIds=[history.pop(chance.randrange(len(history)))])
        elif step == "restore":
            await chat.call("history.restore", asOfSeq=(seq := chance.choice(list(past))))
            history[:] = past[seq][0]
        else:
            messages = [item["message"] for item in await chat.host.history("s")]
            if step == "upsert":
                await chat.call("history.upsert", message=chance.choice(messages))
            else:
                # The long one makes the next replacement a delta.
                await chat.call("history.replace", messages=[message(f"p{n}", "long " * 1000), *messages])
                history.insert(0, f"p{n}")
        assert await chat.marks(limit=chance.choice([2, 1000])) == expected(), (n, step)
        past[(await chat.call("session.peek"))["seq"]] = list(history), expected()
    await chat.host.rebuild()
    for seq, (_, then) in past.items():
        assert await chat.marks(asOfSeq=seq) == then


async def test_they_do_not_wait_for_a_busy_index_unless_it_lacks_one(chat, monkeypatch):
    await chat.prompt("p")
    await chat.fail("indexed")
    await chat.host.settle()
    monkeypatch.setattr("projections.history.PREPARING_AFTER_SECONDS", 0.05)
    with busy_worker(chat.host, monkeypatch):
        await chat.prompt("q")
        assert await chat.marks() == {"p": ["indexed"]}
        await chat.fail("recent")
        assert (await chat.call("history.page", marks=True))["status"] == "preparing"
    assert await chat.marks() == {"p": ["indexed"], "q": ["recent"]}
