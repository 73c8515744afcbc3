"""Totalling the tokens of an imported home."""

from functools import partial

from benchmarks import corpus, homes, imports
from benchmarks.corpus import Json, check
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed
from benchmarks.turns import Figures, interleave

_CALLS = 11


def totals(run: Run) -> None:
    sessions = run.scaled(4000, least=2)
    for url in dict.fromkeys([None, run.database]):
        with imports.imported(run, sessions, url) as gateway:
            (times,) = interleave(run.runs, partial(_time, gateway, _filters(gateway, sessions)), calls=_CALLS)
        for work, ms in times.items():
            run.add(Row(f"`gateway.usage` of {work}, {sessions:,} sessions{' on PostgreSQL' if url else ''}", ms))


def _filters(gateway: Gateway, sessions: int) -> dict[str, Json]:
    (session,) = gateway.call("session.list", tool="claude-code", limit=1)["items"]
    after, before = (corpus.header(number)["createdAt"] for number in (0, 1 + sessions // 100))
    return {
        "the whole store": {},
        "a hundredth of the time span": {"after": after, "before": before},
        "one session": {"sessionId": session["sessionId"]},
    }


def _time(gateway: Gateway, filters: dict[str, Json]) -> Figures:
    times = {}
    for work, given in filters.items():
        times[work], report = timed(gateway.call, "gateway.usage", **given)
        total = report["total"]
        check(f"the input of each reply of {work}", total["inputTokens"] / total["replies"], homes.INPUT_TOKENS)
    return times
