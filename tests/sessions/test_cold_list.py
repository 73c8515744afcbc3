import asyncio
import os
import shutil

import pytest

from gateway.sessions.cold_list import PROBES_AT_ONCE
from persistence.errors import StorageError
from persistence.files.folder import Folder
from persistence.files.log import FileLog
from persistence.files.store import FileStore
from tests.support import T0, event, frame, message, turn, until

NO_TURN = [event("x-note", text="not a conversation") | {"ignorable": True}]


class Watched(FileStore):
    """Records each read of a log, and lets a test act just before and after that read."""

    def __init__(self, host):
        super().__init__(Folder(host.data))
        self.reads = []
        self.before = self.after = None
        self._watched_log = type("WatchedLog", (FileLog,), {"__slots__": (), "read": lambda *args: self.read(*args)})

    async def find(self, name, *, writing=False):
        if log := await super().find(name, writing=writing):
            log.__class__ = self._watched_log
        return log

    async def read(self, log, after=-1, *rest):
        self.reads.append((log.name, after + 1))
        if self.before:
            await self.before(log.name)
        batches = [batch async for batch in FileLog.read(log, after, *rest)]
        if self.after:
            await self.after(log.name)
        for batch in batches:
            yield batch


async def watch(host, kind=Watched, **settings):
    await host.stop()
    store = kind(host)
    await host.start(store=store, catch_up=False, **settings)
    return store


async def fill_cache(host):
    await host.start()
    await host.settle()
    await host.stop()


async def column(host, field, **params):
    return {id: row[field] for id, row in (await host.rows(**params)).items()}


def grow(host, name, seq, *events):
    with host.path(name).open("ab") as log:
        log.write(frame([{"seq": seq + at, "time": T0, **one} for at, one in enumerate(events)]))


def prompted(at, number=1, **fields):
    return [one | {"time": at} for one in turn(number, message(f"m{number}", **fields))]


async def test_blank_ends_at_turn_start_and_only_prompts_advance_recency(host):
    async def metadata(*events):
        await host.call("session.append", sessionId="s", events=events)
        return (await host.call("session.open", sessionId="s"))["projections"]["sessionListMetadata"]

    def said(id, **fields):
        return event("user/message", 1, message=message(id, **fields))

    await host.new("s")
    assert await metadata(event("session/update", title="t"), event("x-note")) == {"blank": True, "lastPromptAt": None}
    assert await metadata(event("turn/start", 1)) == {"blank": False, "lastPromptAt": None}
    others = (
        said("a", source={"kind": "file"}),
        said("b", role="system"),
        event("message/upsert", 1, message=message("c")),
    )
    assert (await metadata(*others))["lastPromptAt"] is None
    assert (await metadata(said("d", time=T0)))["lastPromptAt"] == T0
    assert (await metadata(said("e", time=T0 - 1)))["lastPromptAt"] == T0
    latest = await metadata(said("from the future", time=T0 * 2))
    assert latest["lastPromptAt"] == (await host.events("s"))[-1]["time"]


async def test_order_is_by_last_prompt_then_id_and_nothing_else_moves_it(cold):
    cold.seed("old", prompted(T0 + 10))
    cold.seed("b", prompted(T0 + 20))
    cold.seed("a", prompted(T0 + 20))
    cold.seed("made-later", prompted(T0), created=T0 + 15)
    expected = [("a", T0 + 20), ("b", T0 + 20), ("made-later", T0 + 15), ("old", T0 + 10)]
    await cold.start()
    await cold.settle()
    assert list((await column(cold, "updatedAt", limit=1)).items()) == expected
    await cold.call("session.open", sessionId="old")
    await cold.call("session.update", sessionId="old", title="renamed")
    await cold.call("history.upsert", sessionId="old", message=message("m1", "edited"))
    assert list((await column(cold, "updatedAt")).items()) == expected
    await cold.stop()
    os.utime(cold.path("b"))
    await cold.start()
    await cold.settle()
    assert list((await column(cold, "updatedAt")).items()) == expected


async def test_filters_apply_before_paging(cold):
    for n in range(30):
        labels = event("session/update", pinned=n % 3 == 0, archived=n % 10 == 0, tags=[f"t{n % 5}"])
        cold.seed(f"s{n:02}", [labels, *(turn(1, message("m")) if n % 4 else [])], cwd=f"/{n % 2}")
    await cold.start()
    await cold.settle()
    for params, wanted in [
        ({"archived": True}, [0, 10, 20]),
        ({"pinned": True, "cwd": "/0"}, [6, 12, 18, 24]),
        ({"pinned": False, "tag": "t1"}, [1, 11, 16, 26]),
        ({"hideBlank": True, "cwd": "/0"}, [2, 6, 14, 18, 22, 26]),
    ]:
        names = [f"s{n:02}" for n in wanted]
        assert list(await cold.rows(limit=2, **params)) == names
        assert [row["sessionId"] for row in (await cold.call("session.list", limit=2, **params))["items"]] == names[:2]


async def test_a_live_session_answers_for_itself(cold):
    store = await watch(cold, cold_blank_probe_max_bytes=0)
    await cold.new("s")
    assert await column(cold, "blank") == {"s": True}
    assert store.reads == []


@pytest.mark.parametrize(("hide", "writes"), [(False, True), (True, True), (False, False)])
async def test_a_session_that_goes_live_during_its_probe_answers_for_itself(cold, hide, writes):
    cold.seed("s", NO_TURN)
    store = await watch(cold)

    async def go_live(name):
        store.after = None
        if writes:
            await cold.call("session.prompt", sessionId="s", content="hello")
        else:
            await cold.call("session.open", sessionId="s")
            raise StorageError("the probe fails, but the actor knows")

    store.after = go_live
    row = (await cold.rows(hideBlank=hide))["s"]
    assert (row["blank"], row["running"], row["title"]) == ((False, True, "hello") if writes else (True, False, None))


async def test_cached_not_blank_is_trusted_and_cached_blank_is_probed_once(cold):
    cold.seed("talk", turn(1, message("m")))
    cold.seed("empty", NO_TURN)
    await fill_cache(cold)
    store = await watch(cold)
    for _ in range(2):
        assert await column(cold, "blank") == {"talk": False, "empty": True}
    assert store.reads == [("empty", 0)]


async def test_a_cached_blank_and_an_old_verdict_do_not_hide_a_log_that_grew(cold):
    for name in ("before", "during"):
        cold.seed(name, logId=name)
    await fill_cache(cold)
    grow(cold, "before", 0, *turn(1, message("m")))
    await watch(cold)
    assert list(await cold.rows(hideBlank=True)) == ["before"]
    grow(cold, "during", 0, *turn(1, message("m")))
    assert list(await cold.rows(hideBlank=True)) == ["before", "during"]


async def test_the_row_of_another_log_with_the_same_id_is_not_trusted(cold):
    cold.seed("s", turn(1, message("m", "secret")), [event("session/update", archived=True)], logId="one")
    await fill_cache(cold)
    cold.seed("s", logId="two")
    await watch(cold)
    row = (await cold.rows())["s"]
    assert (row["blank"], row["title"]) == (True, None)


async def test_the_probe_limit_is_inclusive_and_zero_turns_probing_off(cold):
    size = sum(map(len, cold.seed("s", NO_TURN)))
    await fill_cache(cold)
    for limit, blank in [(size, True), (size - 1, False), (0, False)]:
        store = await watch(cold, cold_blank_probe_max_bytes=limit)
        assert await column(cold, "blank") == {"s": blank}
        assert len(store.reads) == blank


class Nowhere(Watched):
    async def locate(self, names):
        return [None] * len(names)


class Lost(Watched):
    async def locate(self, names):
        raise StorageError("the back end is away")


@pytest.mark.parametrize("kind", [Nowhere, Lost])
async def test_without_a_location_nothing_is_blank(cold, kind):
    cold.seed("s", NO_TURN)
    await fill_cache(cold)
    store = await watch(cold, kind)
    assert await column(cold, "blank", hideBlank=True) == {"s": False}
    assert store.reads == []


async def test_a_backend_without_locations_still_reads_and_writes(cold):
    cold.seed("s", turn(1, message("a")))
    await watch(cold, Nowhere)
    assert await cold.ids("s") == ["a"]
    await cold.call("history.append", sessionId="s", messages=[message("b")])
    assert await cold.ids("s") == ["a", "b"]


async def test_a_file_that_vanishes_before_or_during_its_probe_is_not_blank(cold):
    for name in ("before", "during"):
        cold.seed(name, NO_TURN)
    store = await watch(cold)

    async def vanish(name):
        cold.path(name).unlink()

    await vanish("before")
    store.before = vanish
    assert await column(cold, "blank") == {"before": False, "during": False}
    assert store.reads == [("during", 0)]


@pytest.mark.parametrize("error", [StorageError("no"), OSError("no"), RuntimeError("a back end's own error")])
async def test_a_failed_read_is_not_blank_and_is_not_remembered(cold, error):
    cold.seed("s", NO_TURN)
    store = await watch(cold)

    async def fail(name):
        raise error

    store.before = fail
    assert await column(cold, "blank") == {"s": False}
    store.before = None
    assert await column(cold, "blank") == {"s": True}


async def test_damage_is_never_blank(cold):
    cold.seed("s", NO_TURN, [event("turn/start", 1, unknown=1)])
    await watch(cold)
    assert await column(cold, "blank") == {"s": False}


async def test_probes_are_bounded_across_calls_and_stop_at_the_page(cold):
    for n in range(60):
        cold.seed(f"s{n:02}", NO_TURN)
    store = await watch(cold)
    await cold.call("session.list", limit=2)
    assert len(store.reads) == 3
    store.reads.clear()
    go, now, most = asyncio.Event(), 0, 0

    async def hold(name):
        nonlocal now, most
        now += 1
        most = max(most, now)
        await go.wait()
        await asyncio.sleep(0)
        now -= 1

    store.before = hold
    lists = asyncio.gather(*(cold.rows(hideBlank=True) for _ in range(3)))
    await until(lambda: now >= PROBES_AT_ONCE)
    await cold.call("gateway.status")
    go.set()
    assert await lists == [{}, {}, {}]
    assert most == PROBES_AT_ONCE


async def test_a_probe_decides_blank_only_and_catch_up_makes_the_rest_exact(cold):
    cold.seed("early", prompted(T0 + 50, text="Hello"))
    cold.seed("late", prompted(T0 + 2, text="World"), created=T0 + 1)

    async def seen():
        return [(id, row["updatedAt"], row["title"], row["blank"]) for id, row in (await cold.rows()).items()]

    await watch(cold)
    assert await seen() == [("late", T0 + 1, None, False), ("early", T0, None, False)]
    assert (await cold.call("session.list"))["pending"] == 2
    await cold.restart()
    await cold.settle()
    assert await seen() == [("early", T0 + 50, "Hello", False), ("late", T0 + 2, "World", False)]


async def test_a_row_behind_its_log_neither_hides_it_nor_shows_removed_text(cold):
    cold.seed("s", turn(1, message("m", "secret")), [event("session/update", archived=True)], logId="one")
    await fill_cache(cold)
    await watch(cold)
    assert await column(cold, "title", archived=True) == {"s": "secret"}
    await cold.stop()
    grow(cold, "s", 4, event("session/update", archived=False), event("message/retract", messageIds=["m"]))
    await watch(cold)
    assert await column(cold, "title", hideBlank=True) == {"s": None}


async def test_titles_follow_edits_and_survive_a_rebuild(host):
    async def title_after(method, **params):
        await host.call(method, sessionId="s", **params)
        return (await host.rows())["s"]["title"]

    await host.new("s")
    said = [message("i", source={"kind": "file"}), message("a", "\n  First\r\n line "), message("b", "字" * 200)]
    assert await title_after("history.append", messages=said) == "First line"
    assert await title_after("history.upsert", message=message("a", "Edited")) == "Edited"
    assert await title_after("session.update", title="Mine") == "Mine"
    assert await title_after("session.update", title="") == "Edited"
    assert await title_after("history.retract", messageIds=["a"]) == "字" * 80
    assert await title_after("history.replace", messages=[]) is None
    assert await title_after("history.replace", messages=[message("r", role="assistant"), message("c")]) == "c"
    rows = await host.rows()
    await host.stop()
    shutil.rmtree(host.data / "cache")
    await host.start()
    await host.settle()
    assert await host.rows() == rows
