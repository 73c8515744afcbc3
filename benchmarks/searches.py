"""Searching, building the index, and the disk it takes."""

import time
from statistics import median, quantiles

from benchmarks import corpus
from benchmarks.corpus import COMMON, Shape, check
from benchmarks.lists import time_first_page
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed

_PAUSE = 0.01  # Seconds between the calls whose p99 is taken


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


def _warm_searches(gateway: Gateway, shape: Shape) -> dict[str, float]:
    rare = [corpus.rare_word(n * shape.sessions // 50) for n in range(50)]
    return {
        "rare": median(_search(gateway, shape, word, 1) for word in rare),
        "common": median(_search(gateway, shape, COMMON, 20) for _ in range(50)),
    }


def small_store(run: Run) -> None:
    shape, builds = run.many(1000, 20), []
    for _ in range(3):
        run.store(shape).drop_cache()
        with run.indexed(shape) as gateway:
            _search(gateway, shape, corpus.rare_word(0), 1)
            builds.append(gateway.since_launch())
            ours = _warm_searches(gateway, shape)
    peer = {}
    if run.dsh:
        with run.dsh.start(shape, search=True) as host:
            for kind, number in (("first", 0), ("rare", 1)):
                peer[kind], found = timed(host.call, "session.search", query=corpus.rare_word(number))
                check("dsh's hits", [item["sessionId"] for item in found["items"]], [corpus.session_id(number)])
            peer["common"], found = timed(host.call, "session.search", query=COMMON)
            check(
                "dsh's hits", [COMMON in item["snippet"] for item in found["items"]], [True] * min(20, shape.sessions)
            )
    for kind, ms in ours.items():
        run.add(
            Row(f"Search {shape.sessions:,} sessions of 20 messages, {kind} word", ms, other=peer.get(kind), faster=300)
        )
    run.add(Row("Launch, index them from nothing and search", median(builds), other=peer.get("first"), faster=10))
    disk_rows(run, shape)


def large_store(run: Run) -> None:
    small, large = run.many(1000, 20), run.many(50_000, 20)
    few, many = small.sessions * 20, large.sessions * 20
    store, newest = run.store(large), corpus.newest_first(large)
    store.drop_cache()
    busy, idle, pending = [], [], 1
    with Gateway(store.path) as gateway:
        while pending:
            ms, pending = time_first_page(gateway, newest)
            busy.append(ms)
            time.sleep(_PAUSE)
        rebuild = gateway.since_launch()
        for _ in range(run.scaled(500, least=20)):
            time.sleep(_PAUSE)
            idle.append(time_first_page(gateway, newest)[0])
        ours = _warm_searches(gateway, large)
    with run.indexed(small) as gateway:
        base = _warm_searches(gateway, small)
    for kind, ms in ours.items():
        run.add(Row(f"Search {many:,} messages, {kind} word", ms, "ms", f"{few:,} messages", base[kind], within=3))
        run.curves[f"Search, {kind} word (messages)"] = {few: base[kind], many: ms}
    run.add(Row(f"Launch and rebuild the cache of {many:,} messages", rebuild / 1000, "s"))
    run.add(Row("`session.list` p99 during that rebuild", p99(busy), "ms", "idle p99", p99(idle), within=10))
    disk_rows(run, large)
