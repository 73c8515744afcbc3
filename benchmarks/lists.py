"""Listing sessions, and launching."""

from statistics import median

from benchmarks import corpus
from benchmarks.corpus import Json, Shape, check
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed


def time_first_page(gateway: Gateway, newest: list[str]) -> tuple[float, int]:
    """Milliseconds, and the sessions still to be indexed."""
    ms, page = timed(gateway.call, "session.list", limit=50)
    check("first page", [item["sessionId"] for item in page["items"]], newest[:50])
    return ms, page["pending"]


def _all_pages(gateway: Gateway) -> list[Json]:
    page = gateway.call("session.list", limit=1000)
    items: list[Json] = page["items"]
    while page["nextCursor"]:
        page = gateway.call("session.list", limit=1000, cursor=page["nextCursor"])
        items += page["items"]
    return items


def _launch(run: Run, shape: Shape, *, cache: bool) -> float:
    store, newest = run.store(shape), corpus.newest_first(shape)
    if not cache:
        store.drop_cache()
    with Gateway(store.path) as gateway:
        time_first_page(gateway, newest)
        return gateway.since_launch()


def whole_list(run: Run) -> None:
    shape = run.many(10_000)
    expected = [(corpus.session_id(n), corpus.title(n)) for n in reversed(range(shape.sessions))]
    uncached = median(_launch(run, shape, cache=False) for _ in range(3))
    warm = []
    with run.indexed(shape) as gateway:
        for _ in range(7):
            ms, items = timed(_all_pages, gateway)
            check("list", [(item["sessionId"], item["title"]) for item in items], expected)
            warm.append(ms)
    cached = median(_launch(run, shape, cache=True) for _ in range(3))

    peer_warm, peer_launch = [], {}
    for cache in (True, False) if run.dsh else ():
        assert run.dsh
        with run.dsh.start(shape, cache=cache) as host:
            items = host.call("session.list")["items"]
            peer_launch[cache] = host.since_launch()
            check("dsh's list", [item["sessionId"] for item in items], corpus.newest_first(shape))
            for _ in range(2 if cache else 0):
                ms, page = timed(host.call, "session.list")
                check(
                    "dsh's list",
                    [(i["sessionId"], i["projections"]["values"]["title"]) for i in page["items"]],
                    expected,
                )
                peer_warm.append(ms)
    size = f"{shape.sessions:,} sessions"
    run.add(Row(f"List all {size}, warm", median(warm), other=median(peer_warm) if peer_warm else None, faster=50))
    run.add(Row(f"Launch to first list, {size}, with the cache", cached, other=peer_launch.get(True), faster=8))
    run.add(Row("The same, without the cache", uncached, other=peer_launch.get(False), faster=4))


def first_page(run: Run) -> None:
    curve = run.curves["First list page (sessions)"] = {}
    for shape in map(run.many, (1000, 10_000, 100_000)):
        newest = corpus.newest_first(shape)
        with run.indexed(shape) as gateway:
            curve[shape.sessions] = median(time_first_page(gateway, newest)[0] for _ in range(300))
    few, many = min(curve), max(curve)
    run.add(Row(f"First page of 50, {many:,} sessions", curve[many], "ms", f"{few:,} sessions", curve[few], within=1.5))
