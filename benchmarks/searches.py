"""Searching, building the index, and the disk it takes."""

import time
from functools import partial
from statistics import median, quantiles

from benchmarks import corpus
from benchmarks.corpus import COMMON, Shape, check
from benchmarks.dsh import Dsh
from benchmarks.lists import time_first_page
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed
from benchmarks.turns import Figures, interleave

_PAUSE = 0.01  # Seconds between the calls whose p99 is taken
_DSH_CALLS = 3


def p99(samples: list[float]) -> float:
    return quantiles(samples, n=100, method="inclusive")[98] if len(samples) > 1 else samples[0]


def disk_rows(run: Run, shape: Shape) -> None:
    store = run.store(shape)
    for kind, size in zip(("file bytes", "allocated blocks"), store.disk(), strict=True):
        work = f"Disk, {shape.sessions:,} × {shape.messages:,} messages, {kind}"
        run.add(Row(work, size / 1e6, "MB", "text", store.text_bytes / 1e6, within=3))


def _search(gateway: Gateway, shape: Shape, word: str, hits: int) -> float:
    ms, found = timed(gateway.call, "session.search", query=word)
    check(f"hits for {word}", (len({i["messageId"] for i in found["items"]}), found["pending"]), (hits, 0))
    for item in found["items"]:
        texts = {m["id"]: corpus.text_of(m) for m in corpus.transcript(int(item["sessionId"][1:]), shape.messages)}
        check(f"{word} is in the hit", word in texts[item["messageId"]].split(), True)
        check("the marked word", {item["snippet"][start:end] for start, end in item["matches"]}, {word})
    return ms


def _warm_searches(gateway: Gateway, shape: Shape) -> Figures:
    rare = [corpus.rare_word(n * shape.sessions // 50) for n in range(50)]
    return {
        "rare": median(_search(gateway, shape, word, 1) for word in rare),
        "common": median(_search(gateway, shape, COMMON, 20) for _ in range(50)),
    }


def _our_searches(run: Run, shape: Shape) -> Figures:
    run.store(shape).drop_cache()
    with run.indexed(shape) as gateway:
        _search(gateway, shape, corpus.rare_word(0), 1)
        return {"first": gateway.since_launch(), **_warm_searches(gateway, shape)}


def _dsh_searches(dsh: Dsh, shape: Shape) -> Figures:
    def rare(number: int) -> float:
        ms, found = timed(host.call, "session.search", query=corpus.rare_word(number))
        check("dsh's hits", [item["sessionId"] for item in found["items"]], [corpus.session_id(number)])
        return ms

    def common() -> float:
        ms, found = timed(host.call, "session.search", query=COMMON)
        check("dsh's hits", [COMMON in item["snippet"] for item in found["items"]], [True] * min(20, shape.sessions))
        return ms

    with dsh.start(shape, search=True) as host:
        return {
            "first": rare(0),
            "rare": median(rare(call % shape.sessions) for call in range(1, _DSH_CALLS + 1)),
            "common": median(common() for _ in range(_DSH_CALLS)),
        }


def small_store(run: Run) -> None:
    shape = run.many(1000, 20)
    ours, dsh = interleave(
        run.runs, partial(_our_searches, run, shape), partial(_dsh_searches, run.dsh, shape) if run.dsh else None
    )
    for kind in "rare", "common":
        work = f"Search {shape.sessions:,} sessions of 20 messages, {kind} word"
        run.add(Row(work, ours[kind], other=dsh[kind], faster=300))
    run.add(Row("Launch, index them from nothing and search", ours["first"], other=dsh["first"], faster=10))
    disk_rows(run, shape)


def _rebuild_and_search(run: Run, shape: Shape) -> Figures:
    store, newest = run.store(shape), corpus.newest_first(shape)
    store.drop_cache()
    busy, idle, pending = [], [], 1
    with Gateway(store.path) as gateway:
        while pending:
            ms, pending = time_first_page(gateway, newest)
            busy.append(ms)
            time.sleep(_PAUSE)
        seconds = gateway.since_launch() / 1000
        for _ in range(run.scaled(500, least=20)):
            time.sleep(_PAUSE)
            idle.append(time_first_page(gateway, newest)[0])
        return {"rebuild": seconds, "busy": p99(busy), "idle": p99(idle), **_warm_searches(gateway, shape)}


def _only_search(run: Run, shape: Shape) -> Figures:
    with run.indexed(shape) as gateway:
        return _warm_searches(gateway, shape)


def large_store(run: Run) -> None:
    shapes = run.many(50_000, 20), run.many(1000, 20)
    many, few = (shape.sessions * shape.messages for shape in shapes)
    large, small = interleave(
        run.runs, partial(_rebuild_and_search, run, shapes[0]), partial(_only_search, run, shapes[1])
    )
    for kind in "rare", "common":
        work = f"Search {many:,} messages, {kind} word"
        run.add(Row(work, large[kind], "ms", f"{few:,} messages", small[kind], within=3))
        run.curves[f"Search, {kind} word (messages)"] = {few: small[kind], many: large[kind]}
    run.add(Row(f"Launch and rebuild the cache of {many:,} messages", large["rebuild"], "s"))
    run.add(Row("`session.list` p99 during that rebuild", large["busy"], "ms", "idle p99", large["idle"], within=10))
    disk_rows(run, shapes[0])
