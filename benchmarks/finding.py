"""Finding things in an imported home: parts of words, ranked sessions and filtered hits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from benchmarks import corpus, homes, imports
from benchmarks.corpus import COMMON, Json, check
from benchmarks.databases import scratch_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import TOKEN, Gateway, timed
from projections.search.parts import PARTS

_PAGE = 20
_SIZES = {400: 4, 4000: _PAGE}  # each with the least that it is scaled to
_OUR_CALLS, _THEIR_CALLS = 31, 5
_PREFIXES = sorted({word[:2] for word in corpus.WORDS})


def in_a_home(run: Run) -> None:
    few, many = (run.scaled(size, least) for size, least in _SIZES.items())
    theirs, their_disk = _theirs(run, many)
    for url in dict.fromkeys([None, run.database]):
        where = f"{many:,} sessions{' on PostgreSQL' if url else ''}"
        with _imported(run, few, url) as small, _imported(run, many, url) as large:
            for work, (params, against) in _searches(many).items():
                ours = median(_search(large, params(call)) for call in range(_OUR_CALLS))
                run.add(Row(f"{work}, {where}", ours, "ms", f"agentsview's {against}", theirs.get(against), faster=20))
            for work in _filters(few):
                # The sizes take turns, so that whatever else the machine is doing slows both alike.
                calls = (small, _filters(few)[work]), (large, _filters(many)[work])
                times = [[_search(to, {"query": COMMON, **given}) for to, given in calls] for _ in range(_OUR_CALLS)]
                at_few, at_many = map(median, zip(*times, strict=True))
                run.add(Row(f"Hits by {work}, {where}", at_many, "ms", f"{few:,} sessions", at_few, within=3))
    ours = _megabytes(imports.our_store(run, many))
    run.add(Row(f"Disk, {many:,} sessions", ours, "MB", "agentsview", their_disk, within=0.75))


@contextmanager
def _imported(run: Run, sessions: int, url: str | None) -> Iterator[Gateway]:
    """A gateway that has indexed a home of that size."""
    with (
        scratch_database(url) as flags,
        TemporaryDirectory(dir=run.work) as scratch,
        Gateway(Path(scratch) if url else imports.our_store(run, sessions), *flags) as gateway,
    ):
        address = f"http://127.0.0.1:{gateway.port}"
        imports.import_home(homes.of_many(run.work, sessions), "--url", address, "--token", TOKEN)
        gateway.drain()
        check("sessions", gateway.call("gateway.status")["sessions"], sessions)
        yield gateway


def _rare_substring(call: int, sessions: int) -> str:
    return corpus.rare_word(sessions - 1 - call % sessions)[2:]


def _searches(sessions: int) -> dict[str, tuple[Callable[[int], Json], str]]:
    """Each row's parameters for its nth call, and the search of agentsview's that it is compared with."""
    substring, prefix = {"match": "substring", "in": PARTS}, {"match": "prefix", "in": PARTS}
    ranked = {"query": COMMON, "in": PARTS, "order": "relevance", "group": True}
    return {
        "A rare substring": (lambda call: substring | {"query": _rare_substring(call, sessions)}, "rare substring"),
        "A common substring, `rc/main.p`": (lambda _: substring | {"query": "rc/main.p"}, "common substring"),
        "A prefix of two letters": (lambda call: prefix | {"query": _PREFIXES[call * 20]}, "common word"),
        "A common word, grouped and by relevance": (lambda _: ranked, "common word"),
    }


def _filters(sessions: int) -> dict[str, Json]:
    """One of the two tools was imported first, so a walk from the newest entry would reach its sessions last."""
    early = corpus.header(sessions // 4)["createdAt"]
    return {
        "`tool`, Claude Code": {"tool": "claude-code"},
        "`tool`, Codex": {"tool": "codex"},
        "`cwd`": {"cwd": corpus.header(0)["cwd"]},
        "`model`": {"model": "a-model"},
        "`topLevel`": {"topLevel": True},
        "`before`": {"before": early},
        "`after` and `before`": {"after": early, "before": early + 120_000},
    }


def _search(gateway: Gateway, params: Json) -> float:
    ms, found = timed(gateway.call, "session.search", limit=_PAGE, **params)
    marked = {hit["snippet"][slice(*hit["matches"][0])][: len(params["query"])] for hit in found["items"]}
    check(f"what is marked for {params}", marked, {params["query"]})
    check("a full page, or the last", len(found["items"]) == _PAGE or not found["nextCursor"], True)
    if params.get("group"):
        check("sessions", len({hit["sessionId"] for hit in found["items"]}), _PAGE)
    return ms


def _theirs(run: Run, sessions: int) -> tuple[dict[str, float], float | None]:
    if not run.agentsview:
        return {}, None
    home, data = homes.of_many(run.work, sessions), imports.their_store(run, sessions)
    run.agentsview.sync(home, data)
    disk, times = _megabytes(data), {}
    searches = {
        "rare substring": [("search/content", "pattern", _rare_substring(n, sessions)) for n in range(_THEIR_CALLS)],
        "common substring": [("search/content", "pattern", "rc/main.p")] * _THEIR_CALLS,
        "common word": [("search", "q", COMMON)] * _THEIR_CALLS,
    }
    for name, calls in searches.items():
        paths = [f"{path}?{urlencode({key: text, 'limit': _PAGE})}" for path, key, text in calls]
        answers = run.agentsview.get(home, data, paths)
        check(f"agentsview found the {name}", all(got.get("matches") or got.get("results") for _, got in answers), True)
        times[name] = median(ms for ms, _ in answers)
    return times, disk


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
