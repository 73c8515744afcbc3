"""Listing sessions, and launching."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import corpus
from benchmarks.corpus import Json, Shape, check
from benchmarks.databases import scratch_database
from benchmarks.dsh import Dsh
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed
from benchmarks.turns import Figures, interleave

_PAGE = 50
_WARM_LISTS = 3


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


def _titles(shape: Shape) -> list[tuple[str, str]]:
    return [(corpus.session_id(n), corpus.title(n)) for n in reversed(range(shape.sessions))]


def _our_lists(run: Run, shape: Shape) -> Figures:
    uncached, warm = _launch(run, shape, cache=False), []
    with run.indexed(shape) as gateway:
        for _ in range(_WARM_LISTS):
            ms, items = timed(_all_pages, gateway)
            check("list", [(item["sessionId"], item["title"]) for item in items], _titles(shape))
            warm.append(ms)
    return {"warm": median(warm), "cached": _launch(run, shape, cache=True), "uncached": uncached}


def _dsh_lists(dsh: Dsh, shape: Shape) -> Figures:
    launches, warm = {}, []
    for name, cache in ("cached", True), ("uncached", False):
        with dsh.start(shape, cache=cache) as host:
            items = host.call("session.list")["items"]
            launches[name] = host.since_launch()
            check("dsh's list", [item["sessionId"] for item in items], corpus.newest_first(shape))
            for _ in range(_WARM_LISTS if cache else 0):
                ms, page = timed(host.call, "session.list")
                titles = [(item["sessionId"], item["projections"]["values"]["title"]) for item in page["items"]]
                check("dsh's list", titles, _titles(shape))
                warm.append(ms)
    return {"warm": median(warm), **launches}


def whole_list(run: Run) -> None:
    shape = run.many(10_000)
    ours, dsh = interleave(
        run.runs, partial(_our_lists, run, shape), partial(_dsh_lists, run.dsh, shape) if run.dsh else None
    )
    size = f"{shape.sessions:,} sessions"
    run.add(Row(f"List all {size}, warm", ours["warm"], other=dsh["warm"], faster=50))
    run.add(Row(f"Launch to first list, {size}, with the cache", ours["cached"], other=dsh["cached"], faster=8))
    run.add(Row("The same, without the cache", ours["uncached"], other=dsh["uncached"], faster=4))


def first_page(run: Run) -> None:
    def side(shape: Shape) -> Figures:
        newest = corpus.newest_first(shape)
        with run.indexed(shape) as gateway:
            return {"ms": median(time_first_page(gateway, newest)[0] for _ in range(300))}

    shapes = list(map(run.many, (1000, 10_000, 100_000)))
    samples = interleave(run.runs, *(partial(side, shape) for shape in shapes))
    times = {shape.sessions: of_shape["ms"] for shape, of_shape in zip(shapes, samples, strict=True)}
    run.curves["First list page (sessions)"] = times
    few, many = min(times), max(times)
    run.add(Row(f"First page of 50, {many:,} sessions", times[many], "ms", f"{few:,} sessions", times[few], within=1.5))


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


def _time_filters(gateway: Gateway, sessions: int) -> Figures:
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
            sides = []
            for sessions in sizes:
                data = Path(stack.enter_context(TemporaryDirectory(dir=run.work)))
                gateway = stack.enter_context(Gateway(data, *stack.enter_context(scratch_database(url))))
                for number in range(sessions):
                    _add_labelled(gateway, number)
                gateway.drain()
                sides.append(partial(_time_filters, gateway, sessions))
            few, many = interleave(run.runs, *sides, calls=30)
        where = f"{sizes[1]:,} sessions{' on PostgreSQL' if url else ''}"
        for work in many:
            run.add(Row(f"{work}, {where}", many[work], "ms", f"{sizes[0]:,} sessions", few[work], within=3))
