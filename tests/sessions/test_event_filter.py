"""Reading events by their type, and newest first."""

import random

import pytest

from persistence.errors import InvalidParams
from persistence.files.log import FileLog
from persistence.postgres.log import PostgresLog
from tests.support import busy_worker, chunk, event, frame, message, turn

LONG_TYPE = "x-\0é" + "long" * 5000
TYPES = ["x-common", "x-rare", LONG_TYPE, "x-never", "assistant/chunk", "turn/end", "history/replace"]


async def read_all(host, limit=1000, **params):
    found, bound = [], "beforeSeq" if params.get("newest") else "afterSeq"
    while True:
        page = await host.call("session.events", sessionId="s", limit=limit, **params)
        found += page["events"]
        assert "damage" not in page and (page["events"] or not found)
        if not page["hasMore"]:
            return found
        params[bound] = page["events"][-1]["seq"]


async def write_a_mixture(host, rng, turns=range(1, 5)):
    for number in turns:
        start, end = turn(number)
        await host.call("session.append", sessionId="s", events=[start])
        for _ in range(15):
            events = [chunk("word ", number, f"a{number}")] * rng.choice([0, 1, 40])
            events += [event("x-common", text="x" * rng.choice([0, 0, 3000, 40_000]))] * rng.choice([1, 2])
            events += [event(type) for type in ("x-rare", LONG_TYPE) if rng.random() < 0.08]
            await host.call("session.append", sessionId="s", events=rng.sample(events, len(events)))
        await host.call("session.append", sessionId="s", events=[end])
        await host.call("history.replace", sessionId="s", messages=[message("m", "m" * 5000), message(f"m{number}")])


async def check_against_the_whole_log(host, rng, reads=12):
    log = await host.events("s")
    for _ in range(reads):
        types, newest = rng.choice([None, *(rng.sample(TYPES, count) for count in (1, 1, 2, 4))]), rng.random() < 0.5
        after, before = rng.choice([-1, rng.randrange(len(log))]), rng.choice([10**9, rng.randrange(len(log))])
        wanted = [one for one in log[after + 1 : before] if not types or one["type"] in types]
        limit = max(1, len(wanted) // rng.choice([1, 2, 7]))
        found = await read_all(host, min(limit, 1000), types=types, newest=newest, afterSeq=after, beforeSeq=before)
        assert found == (wanted[::-1] if newest else wanted)


async def check_each_event_is_found(host, rng):
    """A wide read finds an event by way of its neighbours' rows, so only a narrow one shows that a row is missing."""
    log = await host.events("s")
    for at, one in enumerate(log):
        types, newest = [one["type"], *rng.sample(TYPES, rng.choice([0, 0, 1]))], rng.random() < 0.5
        bound, onward = ({"beforeSeq": at + 1}, log[at::-1]) if newest else ({"afterSeq": at - 1}, log[at:])
        wanted = [other for other in onward if other["type"] in types]
        page = await host.call("session.events", sessionId="s", types=types, newest=newest, limit=1, **bound)
        assert (page["events"], page["hasMore"]) == (wanted[:1], len(wanted) > 1)
        assert await read_all(host, types=types, newest=newest, afterSeq=at - 1, beforeSeq=at + 1) == [one]


async def live_a_random_life(host, rng):
    """Appends and every kind of upkeep, with filtered reads between them."""

    async def compact():
        await host.call("session.compact", sessionId="s")

    async def fork():
        await host.call("session.fork", sessionId="s", newSessionId="fork")
        await host.call("session.delete", sessionId="s", purge=True)
        await host.call("session.fork", sessionId="fork", newSessionId="s")
        await host.call("session.delete", sessionId="fork", purge=True)

    async def redact():
        await host.call("session.redact", sessionId="s", text="seldom-seen")

    async def repair():
        await host.settle()
        if host.database:
            await host.overwrite_commit("s", 1, b"damage")
        else:
            with host.path("s").open("r+b") as file:
                file.seek(host.path("s").stat().st_size // 2)
                file.write(b"damage")
        await host.restart()
        await host.call("session.verify", sessionId="s")
        assert (await host.call("session.repair", sessionId="s"))["repaired"]

    await host.new("s", message("m"))
    for upkeep in [compact, compact, *rng.sample([fork, redact, repair, host.restart], 4)]:
        for _ in range(40):
            types = rng.choices(["x-common", "x-rare", "x-seldom-seen"], [6, 3, 1], k=rng.choice([1, 1, 3]))
            events = [event(type, text="x" * rng.choice([0, 0, 0, 6000, 12_000])) for type in types]
            await host.call("session.append", sessionId="s", events=events)
        await upkeep()
        await check_against_the_whole_log(host, rng, 2)
        if upkeep is compact:
            await check_each_event_is_found(host, rng)
    await compact()
    await check_each_event_is_found(host, rng)


@pytest.fixture
def events_read(monkeypatch):
    """The seq of each event that is read from a log."""
    seqs = []
    for kind in (FileLog, PostgresLog):

        async def read(*args, real=kind.read, **options):
            async for batch in real(*args, **options):
                seqs.extend(one.seq for one in batch.events)
                yield batch

        monkeypatch.setattr(kind, "read", read)
    return seqs


@pytest.mark.contract
async def test_any_filter_gives_what_the_whole_log_has(host):
    rng = random.Random(1)
    await host.new("s")
    assert await read_all(host, newest=True) == await read_all(host, types=["x-rare"]) == []
    await write_a_mixture(host, rng)
    await check_against_the_whole_log(host, rng)
    await host.call("session.compact", sessionId="s")
    await check_against_the_whole_log(host, rng)
    await host.rebuild()
    await check_against_the_whole_log(host, rng)


@pytest.mark.contract
@pytest.mark.parametrize("seed", range(2))
async def test_filters_miss_nothing_after_any_upkeep(host, seed):
    await live_a_random_life(host, random.Random(seed))


@pytest.mark.contract
async def test_a_rare_event_is_found_without_reading_the_others(host, events_read):
    await host.new("s")
    await host.call("session.append", sessionId="s", events=[event("x-first")])
    for _ in range(5):
        await host.call("session.append", sessionId="s", events=[event("x-common")] * 2000)
    await host.call("session.append", sessionId="s", events=[event("x-last")])
    for step in (host.settle, host.restart, host.rebuild):
        await step()
        await host.settle()
        for newest in (False, True):
            for type, seqs in {"x-first": [0], "x-last": [10_001], "x-never": []}.items():
                events_read.clear()
                assert [one["seq"] for one in await read_all(host, types=[type], newest=newest)] == seqs
                # PostgreSQL has no rows for the events before the first stretch, and here that is one.
                assert len(events_read) <= 1000 * len(seqs) + bool(host.database)


@pytest.mark.contract
async def test_a_page_of_large_events_is_cut_by_its_size(host):
    await host.new("s")
    await host.call(
        "session.append", sessionId="s", events=[event("x-big", text="x" * n * 2**19) for n in (3, 3, 3, 9)]
    )
    pages = [await host.call("session.events", sessionId="s", newest=True, beforeSeq=seq) for seq in (4, 3, 1)]
    assert [([one["seq"] for one in page["events"]], page["hasMore"]) for page in pages] == [
        ([3], True),
        ([2, 1], True),
        ([0], False),
    ]


async def test_events_that_the_cache_lacks_are_found(host, monkeypatch):
    rng = random.Random(2)
    await host.new("s")
    await write_a_mixture(host, rng, [1])
    await host.settle()
    with busy_worker(host, monkeypatch):
        await write_a_mixture(host, rng, [2])
        await check_against_the_whole_log(host, rng)


@pytest.mark.contract
async def test_a_page_never_passes_over_damage_that_it_meets(cold):
    cold.seed("s", *([event("x-note") | {"ignorable": True}] for _ in range(3)))
    host = await cold.start()
    await host.settle()
    await host.overwrite_commit("s", 1, frame([{"type": "x-note"}]))
    for newest, seqs in (False, [0]), (True, []):
        page = await host.call("session.events", sessionId="s", types=["x-note"], newest=newest)
        assert ([one["seq"] for one in page["events"]], page["hasMore"]) == (seqs, False)
        assert page["damage"]["kind"] == "damaged"


@pytest.mark.parametrize("params", [{"types": []}, {"types": ["x-a"] * 101}, {"types": "x-a"}, {"beforeSeq": -1}])
async def test_a_wrong_filter_is_refused(host, params):
    with pytest.raises(InvalidParams, match=next(iter(params))):
        await host.call("session.events", sessionId=await host.new("s"), **params)
