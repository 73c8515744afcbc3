"""Finding things in an imported home: parts of words, ranked sessions and filtered hits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from benchmarks import corpus, homes, imports
from benchmarks.agentsview import Agentsview
from benchmarks.corpus import COMMON, Json, check
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed
from benchmarks.turns import Figures, interleave
from projections.search.parts import PARTS

_PAGE = 20
_SIZES = {400: 4, 4000: _PAGE}  # each with the least that it is scaled to
_OUR_CALLS, _THEIR_CALLS = 31, 5
_PREFIXES = sorted({word[:2] for word in corpus.WORDS})


def in_a_home(run: Run) -> None:
    few, many = (run.scaled(size, least) for size, least in _SIZES.items())
    their_side = their_disk = None
    if run.agentsview:
        home, data = homes.of_many(run.work, many), imports.their_store(run, many)
        run.agentsview.sync(home, data)
        their_side, their_disk = partial(_theirs, run.agentsview, home, data, many), _megabytes(data)
    for url in dict.fromkeys([None, run.database]):
        with imports.imported(run, few, url) as small, imports.imported(run, many, url) as large:
            ours, theirs = interleave(run.runs, partial(_ours, large, many), their_side)
            sides = partial(_filtered, small, few), partial(_filtered, large, many)
            at_few, at_many = interleave(run.runs, *sides, calls=_OUR_CALLS)
        where = f"{many:,} sessions{' on PostgreSQL' if url else ''}"
        for work, (_, against) in _searches(many).items():
            run.add(Row(f"{work}, {where}", ours[work], "ms", f"agentsview's {against}", theirs[against], faster=20))
        for work in at_many:
            run.add(Row(f"Hits by {work}, {where}", at_many[work], "ms", f"{few:,} sessions", at_few[work], within=3))
    our_disk = _megabytes(imports.our_store(run, many))
    run.add(Row(f"Disk, {many:,} sessions", our_disk, "MB", "agentsview", their_disk, within=0.75))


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


def _ours(gateway: Gateway, sessions: int) -> Figures:
    return {
        work: median(_search(gateway, params(call)) for call in range(_OUR_CALLS))
        for work, (params, _) in _searches(sessions).items()
    }


def _filtered(gateway: Gateway, sessions: int) -> Figures:
    return {work: _search(gateway, {"query": COMMON, **given}) for work, given in _filters(sessions).items()}


def _theirs(agentsview: Agentsview, home: Path, data: Path, sessions: int) -> Figures:
    times = {}
    searches = {
        "rare substring": [("search/content", "pattern", _rare_substring(n, sessions)) for n in range(_THEIR_CALLS)],
        "common substring": [("search/content", "pattern", "rc/main.p")] * _THEIR_CALLS,
        "common word": [("search", "q", COMMON)] * _THEIR_CALLS,
    }
    for name, calls in searches.items():
        paths = [f"{path}?{urlencode({key: text, 'limit': _PAGE})}" for path, key, text in calls]
        answers = agentsview.get(home, data, paths)
        check(f"agentsview found the {name}", all(got.get("matches") or got.get("results") for _, got in answers), True)
        times[name] = median(ms for ms, _ in answers)
    return times


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
