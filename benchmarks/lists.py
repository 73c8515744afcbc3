"""Listing sessions, and launching."""

from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import corpus
from benchmarks.corpus import Json, Shape, check
from benchmarks.databases import scratch_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed

_PAGE = 50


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


def _add_labelled(gateway: Gateway, number: int) -> None:
    """The oldest page of sessions has the rare value of every filter, so a scan would reach it last."""
    kind, id = "rare" if number < _PAGE else "common", corpus.session_id(number)
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Done."}], "meta": {"model": kind}}
    labels = {"cwd": f"/{kind}", "parentSessionId": kind, "meta": {"kind": kind, "number": number}}
    gateway.call("session.import", sessionId=id, createdAt=number, source={"tool": kind}, messages=[reply], **labels)
    origin = {"sessionId": id, "relation": None if kind == "rare" else "subagent"}
    events = [{"type": "x-origin", "data": origin}, {"type": "session/update", "data": {"tags": [kind]}}]
    gateway.call("session.append", sessionId=id, events=events)


def _filtered_pages(sessions: int) -> dict[str, tuple[Json, int]]:
    """The filter of each row, and how many sessions there are up to the newest that it finds."""
    pages: dict[str, tuple[Json, int]] = {}
    for kind, end in ("rare", _PAGE), ("common", sessions):
        values = {"cwd": f"/{kind}", "meta": {"kind": kind}}
        for name in "cwd", "tag", "tool", "model", "parentSessionId", "meta":
            pages[f"a {kind} `{name}`"] = {name: values.get(name, kind)}, end
    for name, value, end in ("topLevel", True, _PAGE), ("before", _PAGE, _PAGE), ("after", sessions - _PAGE, sessions):
        pages[f"`{name}`"] = {name: value}, end
    return pages


def _time_filters(gateway: Gateway, sessions: int) -> dict[str, float]:
    times = {}
    for work, (filters, end) in _filtered_pages(sessions).items():
        times[f"Page of {_PAGE} by {work}"], page = timed(gateway.call, "session.list", limit=_PAGE, **filters)
        newest = [corpus.session_id(number) for number in reversed(range(end - _PAGE, end))]
        check(work, [item["sessionId"] for item in page["items"]], newest)
    times["`workspace.list`"], page = timed(gateway.call, "workspace.list")
    check("workspaces", [item["count"] for item in page["items"]], [sessions - _PAGE, _PAGE])
    return times


def filtered_pages(run: Run) -> None:
    sizes = [run.scaled(sessions, least=2 * _PAGE) for sessions in (400, 4000)]
    for url in dict.fromkeys([None, run.database]):
        with ExitStack() as stack:
            gateways = []
            for sessions in sizes:
                data = Path(stack.enter_context(TemporaryDirectory(dir=run.work)))
                gateways.append(stack.enter_context(Gateway(data, *stack.enter_context(scratch_database(url)))))
                for number in range(sessions):
                    _add_labelled(gateways[-1], number)
                gateways[-1].drain()
            # The sizes take turns, so that whatever else the machine is doing slows both alike.
            rounds = [list(map(_time_filters, gateways, sizes)) for _ in range(30)]
        for work in rounds[0][0]:
            few, many = (median(one[size][work] for one in rounds) for size in (0, 1))
            where = f"{sizes[1]:,} sessions{' on PostgreSQL' if url else ''}"
            run.add(Row(f"{work}, {where}", many, "ms", f"{sizes[0]:,} sessions", few, within=3))
