"""Opening and paging one long session, and the memory that takes."""

import time
import uuid
from statistics import median
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import Json, Shape, check
from benchmarks.dsh import Dsh
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.searches import disk_rows
from benchmarks.servers import Gateway, timed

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
    for _ in range(5):
        with Gateway(run.store(shape).path) as gateway:
            gateway.call("gateway.status")  # For fairness, since dsh has also answered one call before it is timed.
            ms, opened = timed(gateway.call, "session.open", sessionId=SESSION, limit=50)
            check("open", messages_of(opened["history"]), newest)
            times.append(ms)
            _touch(gateway)
    return median(times)


def _peer_open(dsh: Dsh, shape: Shape) -> tuple[float, float]:
    """Milliseconds and peak megabytes."""
    newest, times, peaks = [each["id"] for each in corpus.transcript(0, shape.messages)[-50:]], [], []
    for _ in range(2):
        with dsh.start(shape) as host:
            ms, page = timed(host.call, "session.history", sessionId=SESSION, maxMessages=50)
            found = [item["event"]["data"] for item in page["events"] if item["event"]["type"].endswith("/message")]
            check("dsh's history", [data.get("message", data)["id"] for data in found], newest)
            times.append(ms)
            peaks.append(host.megabytes(peak=True))
    return median(times), median(peaks)


def _paging(run: Run, shape: Shape) -> float:
    """Returns the peak megabytes."""
    messages = corpus.transcript(0, shape.messages)
    with run.indexed(shape) as gateway:

        def page_time(expected: list[Json], method: str, **params: Any) -> float:
            answers = [timed(gateway.call, method, sessionId=SESSION, **params) for _ in range(100)]
            for _, page in answers:
                check(method, messages_of(page), expected)
            return median(ms for ms, _ in answers)

        gateway.call("session.open", sessionId=SESSION)
        newest = page_time(messages[-50:], "history.page")
        second = gateway.call("history.window", sessionId=SESSION, messageId=messages[50]["id"], before=0, after=0)
        oldest = page_time(messages[:50], "history.page", cursor=second["olderCursor"])
        half = len(messages) // 2
        window = page_time(messages[half - 25 : half + 25], "history.window", messageId=messages[half]["id"], after=24)
        run.add(Row("Oldest page of that session", oldest, "ms", "newest page", newest, within=2))
        run.add(Row("A window in its middle", window, "ms", "newest page", newest, within=2))
        return gateway.megabytes(peak=True)


def long_session(run: Run) -> None:
    short, long = run.long(100), run.long(100_000)
    run.store(long).drop_cache()
    with run.indexed(long) as gateway:
        indexing, indexing_peak = gateway.since_launch(), gateway.megabytes(peak=True)
    curve = {shape.messages: _first_open(run, shape) for shape in dict.fromkeys([short, run.long(10_000), long])}
    run.curves["First open (messages)"] = curve
    with run.indexed(short) as gateway:
        time.sleep(_SETTLE_SECONDS)
        idle = gateway.megabytes()
    peer_open = peer_peak = peer_idle = None
    if run.dsh:
        peer_open, peer_peak = _peer_open(run.dsh, long)
        run.curves["dsh: first open (messages)"] = {
            short.messages: _peer_open(run.dsh, short)[0],
            long.messages: peer_open,
        }
        with run.dsh.start(short) as host:
            time.sleep(_SETTLE_SECONDS)
            peer_idle = host.megabytes()
    first = curve[long.messages]
    run.add(Row(f"First open after a restart, {long.messages:,} messages", first, other=peer_open, faster=200))
    run.add(Row("The same", first, "ms", f"{short.messages} messages", curve[short.messages], within=2))
    run.add(Row("Launch and index that session from nothing", indexing))
    peak = _paging(run, long)
    run.add(Row("Memory, idle", idle, "MB", other=peer_idle, within=0.5))
    run.add(Row("Peak memory, opening and paging that session", peak, "MB", other=peer_peak, within=0.25))
    run.add(Row("Peak memory, indexing it from nothing", indexing_peak, "MB", other=peer_peak, within=0.25))
    disk_rows(run, long)
