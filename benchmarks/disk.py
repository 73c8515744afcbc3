"""How much a store grows with work that repeats itself: logs, attachments and indexes together."""

import base64
import random
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.databases import query, scratch_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway

_REST_SECONDS = 120
_TABLES = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"

Work = Callable[[Gateway, Run], float]  # It returns the bytes that make one unit of its figure.


def _image(gateway: Gateway, run: Run) -> float:
    rng = random.Random(0)
    history = [corpus.message(rng)]
    url = "data:image/png;base64," + base64.b64encode(rng.randbytes(10**6)).decode()
    history[0]["content"].append({"type": "image", "url": url})
    for _ in range(run.scaled(100)):
        history.append(corpus.message(rng, "assistant"))
        gateway.call("history.replace", sessionId="s", messages=history)
    for number in range(run.scaled(10)):
        gateway.call("session.fork", sessionId="s", newSessionId=f"fork{number}")
    gateway.drain()
    check("the fork's history", _context(gateway, "fork0"), history)
    return 1e6


def _replaces(gateway: Gateway, run: Run) -> float:
    rng, history = random.Random(0), list[Json]()
    for _ in range(run.scaled(200)):
        for role in ("user", "assistant"):
            history.append(corpus.message(rng, role))
            history[-1]["content"][0]["text"] = _words(rng, 400)[:2000]
        gateway.call("history.replace", sessionId="s", messages=history)
    check("the history", _context(gateway, "s"), history)
    return 1e6


def _stream(gateway: Gateway, run: Run) -> float:
    text = _words(random.Random(0), run.scaled(10_000))
    gateway.call("session.prompt", sessionId="s", content="Go")
    for word in text.split():
        data = {"messageId": "reply", "kind": "text", "text": f"{word} "}
        gateway.call("session.append", sessionId="s", events=[{"type": "assistant/chunk", "turn": 1, "data": data}])
    end = {"type": "turn/end", "turn": 1, "data": {"status": "completed"}}
    gateway.call("session.append", sessionId="s", events=[end])
    check("the reply", corpus.text_of(_context(gateway, "s")[-1]), f"{text} ")
    return len(text) + 1


_CASES: list[tuple[str, Work, str, float]] = [
    ("A 1 MB image, 100 replaces, 10 forks", _image, "MB", 5),
    ("200 replaces of a history that grows to 400 messages of 2 kB", _replaces, "MB", 9),
    ("A reply streamed as 10,000 commits", _stream, "times its text", 2),
]


def disk(run: Run) -> None:
    """Each case has a gateway of its own, and they all rest together."""
    with ExitStack() as stack:
        finished = []
        for database in dict.fromkeys([None, run.database]):
            for title, work, unit, target in _CASES:
                data = Path(stack.enter_context(TemporaryDirectory(dir=run.work)))
                flags = stack.enter_context(scratch_database(database))
                with Gateway(data, *flags) as gateway:
                    gateway.call("session.create", sessionId="s")
                empty, gateway = store_size(data, flags), stack.enter_context(Gateway(data, *flags))
                per_unit = work(gateway, run)
                gateway.drain()
                title += ", on PostgreSQL" if flags else ""
                run.add(Row(f"{title}: growth at once", (store_size(data, flags) - empty) / per_unit, unit))
                finished.append(
                    (Row(f"{title}: two minutes later", 0, unit, under=target), data, flags, empty, per_unit)
                )
        time.sleep(_REST_SECONDS * min(run.scale, 1))
        for row, data, flags, empty, per_unit in finished:
            if flags:  # PostgreSQL reuses the room of deleted rows, but gives it back only to this.
                query(flags[1], "VACUUM FULL")
            row.figure = (store_size(data, flags) - empty) / per_unit
            run.add(row)


def store_size(data: Path, database_flags: list[str]) -> int:
    if database_flags:
        return int(query(database_flags[1], _TABLES))
    return sum(path.stat().st_size for path in data.rglob("*") if path.is_file())


def _words(rng: random.Random, count: int) -> str:
    return " ".join(rng.choices(corpus.WORDS, k=count))


def _context(gateway: Gateway, session_id: str) -> list[Json]:
    return list(gateway.call("history.context", sessionId=session_id)["messages"])
