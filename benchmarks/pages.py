"""Opening and paging one long session, and the memory that takes."""

import time
import uuid
from functools import partial
from statistics import median
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import Json, Shape, check
from benchmarks.dsh import Dsh
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.searches import disk_rows
from benchmarks.servers import Gateway, Server, timed
from benchmarks.turns import Figures, interleave, one_run

SESSION = corpus.session_id(0)
_SETTLE_SECONDS = 1  # Idle memory is read this long after launch.


def messages_of(page: Json) -> list[Json]:
    return [item["message"] for item in page["items"]]


def _touch(gateway: Gateway) -> None:
    """Write an event, so that the next open must append and sync `session/end-seed`, as it does after real use."""
    gateway.call("session.update", sessionId=SESSION, meta={"run": uuid.uuid4().hex})
    gateway.drain()


def _first_open(run: Run, shape: Shape) -> float:
    newest, times = corpus.transcript(0, shape.messages)[-50:], []
    with run.indexed(shape) as gateway:
        _touch(gateway)
    for _ in range(run.scaled(4, least=1)):
        with Gateway(run.store(shape).path) as gateway:
            gateway.call("gateway.status")  # For fairness, since dsh has also answered one call before it is timed.
            ms, opened = timed(gateway.call, "session.open", sessionId=SESSION, limit=50)
            check("open", messages_of(opened["history"]), newest)
            times.append(ms)
            _touch(gateway)
    return median(times)


def _paging(gateway: Gateway, shape: Shape) -> Figures:
    messages, half = corpus.transcript(0, shape.messages), shape.messages // 2
    gateway.call("session.open", sessionId=SESSION)
    second = gateway.call("history.window", sessionId=SESSION, messageId=messages[50]["id"], before=0, after=0)

    def page(expected: list[Json], method: str, **params: Any) -> Figures:
        ms, answer = timed(gateway.call, method, sessionId=SESSION, **params)
        check(method, messages_of(answer), expected)
        return {"ms": ms}

    newest, oldest, window = one_run(
        partial(page, messages[-50:], "history.page"),
        partial(page, messages[:50], "history.page", cursor=second["olderCursor"]),
        partial(page, messages[half - 25 : half + 25], "history.window", messageId=messages[half]["id"], after=24),
        calls=100,
    )
    return {"newest": newest["ms"], "oldest": oldest["ms"], "window": window["ms"]}


def _our_long(run: Run, shape: Shape) -> Figures:
    run.store(shape).drop_cache()
    with run.indexed(shape) as gateway:
        indexing = {"indexing": gateway.since_launch(), "indexing peak": gateway.megabytes(peak=True)}
    first = _first_open(run, shape)
    with run.indexed(shape) as gateway:
        return {"open": first, **indexing, **_paging(gateway, shape), "peak": gateway.megabytes(peak=True)}


def _our_short(run: Run, shape: Shape) -> Figures:
    first = _first_open(run, shape)
    with run.indexed(shape) as gateway:
        return {"open": first, "idle": _idle_megabytes(gateway)}


def _dsh_open(dsh: Dsh, shape: Shape) -> Figures:
    newest = [each["id"] for each in corpus.transcript(0, shape.messages)[-50:]]
    with dsh.start(shape) as host:
        ms, page = timed(host.call, "session.history", sessionId=SESSION, maxMessages=50)
        found = [item["event"]["data"] for item in page["events"] if item["event"]["type"].endswith("/message")]
        check("dsh's history", [data.get("message", data)["id"] for data in found], newest)
        return {"open": ms, "peak": host.megabytes(peak=True)}


def _dsh_short(dsh: Dsh, shape: Shape) -> Figures:
    first = _dsh_open(dsh, shape)["open"]
    with dsh.start(shape) as host:
        return {"open": first, "idle": _idle_megabytes(host)}


def _idle_megabytes(server: Server) -> float:
    time.sleep(_SETTLE_SECONDS)
    return server.megabytes()


def long_session(run: Run) -> None:
    shapes = run.long(100), run.long(10_000), run.long(100_000)
    few, some, many = (shape.messages for shape in shapes)
    short, dsh_short, middle, long, dsh_long = interleave(
        run.runs,
        partial(_our_short, run, shapes[0]),
        partial(_dsh_short, run.dsh, shapes[0]) if run.dsh else None,
        lambda: {"open": _first_open(run, shapes[1])},
        partial(_our_long, run, shapes[2]),
        partial(_dsh_open, run.dsh, shapes[2]) if run.dsh else None,
    )
    run.curves["First open (messages)"] = {few: short["open"], some: middle["open"], many: long["open"]}
    if run.dsh:
        run.curves["dsh: first open (messages)"] = {few: dsh_short["open"], many: dsh_long["open"]}
    run.add(Row(f"First open after a restart, {many:,} messages", long["open"], other=dsh_long["open"], faster=200))
    run.add(Row("The same", long["open"], "ms", f"{few} messages", short["open"], within=2))
    run.add(Row("Launch and index that session from nothing", long["indexing"]))
    run.add(Row("Oldest page of that session", long["oldest"], "ms", "newest page", long["newest"], within=2))
    run.add(Row("A window in its middle", long["window"], "ms", "newest page", long["newest"], within=2))
    run.add(Row("Memory, idle", short["idle"], "MB", other=dsh_short["idle"], within=0.5))
    for work, peak in ("opening and paging that session", "peak"), ("indexing it from nothing", "indexing peak"):
        run.add(Row(f"Peak memory, {work}", long[peak], "MB", other=dsh_long["peak"], within=0.25))
    disk_rows(run, shapes[2])
