"""Feedback and an application's data on messages."""

import asyncio
import json

import pytest

from persistence.errors import Conflict, InvalidParams, NotFound
from tests.migration.backups import backup, served
from tests.migration.test_migrate import migrate
from tests.redaction.traces import KEY, MARK, places_of
from tests.sessions.test_marks import Chat, reply
from tests.support import Host, busy_worker, chunk, event, message, turn

GOOD = {"rating": 1}


class Annotated(Chat):
    async def annotate(self, id, annotations, **params):
        return (await self.call("history.annotate", messageId=id, annotations=annotations, **params))["seq"]

    async def annotations(self, session_id="s", **params):
        return by_id(await self.host.history(session_id, **params))

    async def export(self, format):
        async with self.host.remote.http.get(f"{self.host.url}/export?sessionId=s&format={format}") as response:
            return await response.read()

    async def load(self, exported):
        async with self.host.remote.transfer("POST", "/import", data=exported) as response:
            return (await response.json())["wrote"]


def by_id(items):
    return {item["message"]["id"]: item["annotations"] for item in items if "annotations" in item}


@pytest.fixture
async def chat(host):
    await host.new("s", message("p", "long " * 1000), reply("a"))
    return Annotated(host)


@pytest.fixture
async def elsewhere(tmp_path):
    host = await Host(tmp_path / "elsewhere").start()
    yield Annotated(host)
    await host.stop()


@pytest.mark.contract
async def test_keys_merge_and_every_page_shows_them_as_of_its_seq(chat, host):
    plain = await host.history("s")
    first = await chat.annotate("p", {"rating": 1, "note": {"a\0": None}})
    cursor = (await host.page("s", limit=1))["olderCursor"]
    await chat.annotate("p", {"rating": True, "note": None, "tags": []})
    now = {"p": {"rating": True, "tags": []}}
    assert await chat.annotations() == await chat.annotations(marks=True) == now
    assert (await chat.annotations())["p"]["rating"] is True
    assert by_id((await host.page("s", "history.window", messageId="a"))["items"]) == now
    assert by_id((await chat.call("session.open"))["history"]["items"]) == now
    then = {"p": {"rating": 1, "note": {"a\0": None}}}
    assert await chat.annotations(asOfSeq=first) == by_id((await host.page("s", cursor=cursor))["items"]) == then
    assert await chat.annotations(asOfSeq=first - 1) == {}
    last = await chat.annotate("p", {"rating": None, "tags": None})
    assert await host.history("s") == plain
    assert await chat.annotate("p", {"rating": None}) == last


@pytest.mark.contract
async def test_it_changes_nothing_else_and_works_while_a_reply_streams(chat, host):
    await chat.prompt("q")
    base = await chat.append(chunk("So", chat.turn, "b"))
    rows, context = await host.rows(), await chat.call("history.context")
    open_turn = (await host.gateway.index.listing("s")).open_turn
    socket = await host.socket()
    await socket.call("session.subscribe", sessionId="s", afterSeq=base)
    await chat.annotate("a", GOOD)
    await chat.annotate("b", {"seen": True})
    assert '"type": "message/annotate"' in (note := json.dumps(await socket.note())) and '"ignorable": true' in note
    assert (await host.rows(), (await host.gateway.index.listing("s")).open_turn) == (rows, open_turn)
    assert (await chat.call("history.context"))["messages"] == context["messages"]
    await chat.call("session.fork", newSessionId="fork")
    await chat.call("session.append", events=[event("turn/end", chat.turn, status="completed")], baseSeq=base)
    assert await chat.annotations() == {"a": GOOD, "b": {"seen": True}}
    await host.call("history.append", sessionId="fork", messages=[reply("b", "another")])
    assert await chat.annotations("fork") == {"a": GOOD}


@pytest.mark.contract
async def test_refusals_and_retries(chat, host):
    seq = await chat.annotate("a", {"text": "x" * 16_000}, opId="op")
    await chat.annotate("a", {"text": "y" * 16_000})
    with pytest.raises(InvalidParams, match="limit is 16384"):
        await chat.annotate("a", {"more": "x" * 400})
    with pytest.raises(Conflict):
        await chat.annotate("a", GOOD, baseSeq=0)
    with pytest.raises(InvalidParams, match="only the gateway"):
        await chat.append(event("message/annotate", messageId="a", annotations={}))
    await chat.call("history.retract", messageIds=["a"])
    await host.restart()
    for id in ("a", "never"):
        with pytest.raises(NotFound, match=id):
            await chat.annotate(id, GOOD)
    assert await chat.annotate("a", {"text": "x" * 16_000}, opId="op") == seq


@pytest.mark.contract
async def test_they_belong_to_the_id_through_edits_branches_and_upkeep(chat, host):
    seq = await chat.annotate("a", GOOD)
    await chat.call("history.upsert", message=reply("a", "edited"))
    await chat.call("history.replace", messages=[message("p", "long " * 1000), reply("a", "edited"), reply("b")])
    assert await chat.annotations() == {"a": GOOD}
    await chat.annotate("p", GOOD)
    await chat.call("session.retry")
    await chat.answer("c")
    assert await chat.annotations() == {"p": GOOD}
    await chat.call("history.restore", asOfSeq=seq)
    await chat.call("session.fork", newSessionId="early", atSeq=seq)
    await chat.call("session.fork", newSessionId="fork")
    await chat.call("session.compact")
    await host.rebuild()
    assert await chat.annotations() == await chat.annotations("fork") == {"p": GOOD, "a": GOOD}
    assert await chat.annotations("early") == {"a": GOOD}
    await chat.call("history.replace", messages=[])
    await chat.call("history.append", messages=[message("a", "another message")])
    assert await chat.annotations() == {"a": GOOD}


@pytest.mark.contract
async def test_they_count_towards_the_size_of_a_page(host, monkeypatch):
    monkeypatch.setattr("projections.paging.count_fitting.__defaults__", (40_000,))
    await host.new("s", *(message(f"m{n}") for n in range(5)))
    chat, wanted = Annotated(host), {f"m{n}": {"text": str(n) * 15_000} for n in range(5)}
    await asyncio.gather(*map(chat.annotate, wanted, wanted.values()))
    assert list(by_id((await host.page("s"))["items"])) == ["m3", "m4"]
    assert await chat.annotations() == wanted


async def test_those_that_the_cache_lacks_are_shown_and_merged(chat, host, monkeypatch):
    seq = await chat.annotate("a", GOOD)
    await host.settle()
    with busy_worker(host, monkeypatch):
        await chat.annotate("a", {"b": 2})
        await chat.annotate("a", {"c": 3})
        assert await chat.annotations() == {"a": GOOD | {"b": 2, "c": 3}}
        assert await chat.annotations(asOfSeq=seq) == {"a": GOOD}


@pytest.mark.contract
@pytest.mark.parametrize("format", ["json", "events"])
async def test_exports_keep_them_and_a_later_import_keeps_those_made_here(chat, elsewhere, format):
    await chat.annotate("a", GOOD)
    assert await elsewhere.load(await chat.export(format))
    await elsewhere.annotate("a", {"here": 1})
    assert not await elsewhere.load(await chat.export(format))
    await chat.call("history.append", messages=[message("q")])
    await chat.annotate("p", GOOD)
    await chat.annotate("q", GOOD)
    assert [await elsewhere.load(await chat.export(format)) for _ in range(2)] == [True, False]
    await chat.annotate("a", {"here": 2})
    if format == "events":
        with pytest.raises(Conflict, match="both have annotated"):
            await elsewhere.load(await chat.export(format))
    else:
        assert not await elsewhere.load(await chat.export(format))
    assert await elsewhere.annotations() == {"p": GOOD, "a": GOOD | {"here": 1}, "q": GOOD}


@pytest.mark.contract
async def test_imported_keys_follow_a_later_json_export_unless_they_were_changed_here(chat, elsewhere):
    await chat.annotate("p", GOOD)
    await chat.annotate("a", dict.fromkeys(["follows", "goes", "set here", "removed here"], 1))
    await elsewhere.load(first := await chat.export("json"))
    await elsewhere.annotate("a", {"set here": True, "removed here": None, "own": 1})
    await chat.annotate("p", {"rating": None})
    await chat.annotate("a", {"follows": -1, "goes": None, "set here": 2, "removed here": 2, "new": 2})
    later = await chat.export("json")
    assert [await elsewhere.load(exported) for exported in (later, later, first)] == [True, False, False]
    assert await elsewhere.annotations() == {"a": {"follows": -1, "set here": True, "own": 1, "new": 2}}


@pytest.mark.parametrize("secret", [{"note": f"it is {KEY}"}, {KEY: 1}])
async def test_a_json_export_does_not_bring_back_what_was_redacted_in_them(chat, elsewhere, secret):
    await chat.annotate("a", secret)
    await elsewhere.load(await chat.export("json"))
    await elsewhere.call("session.redact", text=KEY)
    assert not await elsewhere.load(await chat.export("json"))
    await chat.annotate("p", {"copy": KEY})
    with pytest.raises(Conflict, match="redacted here"):
        await elsewhere.load(await chat.export("json"))
    assert await places_of(elsewhere.host) == set()


@pytest.mark.contract
async def test_a_backup_and_a_migration_keep_them(chat, host, cluster, tmp_path):
    await chat.annotate("a", GOOD)
    await backup(host, tmp_path / "backup")
    async with served(tmp_path / "backup") as restored:
        assert await Annotated(restored).annotations() == {"a": GOOD}
    await host.stop()
    target = Host(tmp_path / "target", None if host.database else cluster.new_database())
    await migrate(host.database or host.data, target.database or target.data)
    try:
        assert await Annotated(await target.start()).annotations() == {"a": GOOD}
    finally:
        await target.stop()


async def test_an_import_cannot_bring_annotations_of_any_size(chat, elsewhere):
    await chat.annotate("a", {"text": "short"})
    for format in ("json", "events"):
        with pytest.raises(InvalidParams, match="annotations of 'a'"):
            await elsewhere.load((await chat.export(format)).replace(b"short", b"x" * 300_000))


@pytest.mark.contract
async def test_redaction_and_purge_leave_nothing_of_them_or_of_a_type(chat, host):
    await chat.annotate("a", {"old": KEY})
    await chat.annotate("a", {"old": None, f"key {KEY}": [KEY], "kept": "walrus"})
    await chat.append(event(f"x-{KEY}"), event("x-walrus"))
    exported = await chat.export("events")
    await chat.call("history.append", messages=[message(f"id {KEY}")])
    await chat.annotate(f"id {KEY}", GOOD)
    await host.settle()
    await chat.call("session.redact", text=KEY)
    assert not await chat.load(exported)
    assert list((await chat.annotations()).values()) == [{f"key {MARK}": [MARK], "kept": "walrus"}, GOOD]
    assert len((await chat.call("session.events", types=[f"x-{MARK}"]))["events"]) == 1
    assert await places_of(host) == set() != await places_of(host, "walrus")
    await chat.call("session.delete", purge=True)
    assert await places_of(host, "walrus") == set()


@pytest.mark.contract
async def test_a_repair_takes_lost_ones_from_the_index(cold):
    def annotated(id, **annotations):
        return event("message/annotate", messageId=id, annotations=annotations) | {"ignorable": True}

    said = turn(1, message("p"), reply("a"), reply("b"))
    lost = [annotated("a", n=1), annotated("b", n=1), annotated("p")]
    cold.seed("s", [*said, annotated("p", n=0)], lost, [annotated("b", n=2)], logId="log")
    host = await cold.start()
    await host.settle()
    await host.overwrite_commit("s", 1, b"damage")
    await host.restart()
    report = await (chat := Annotated(host)).call("session.repair")
    assert (report["repaired"], report["lostMessages"]) == (True, 0)
    assert await chat.annotations() == {"a": {"n": 1}, "b": {"n": 2}}
