"""Importing other tools' transcripts: all of a home at once, and a line at a time."""

import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks import corpus, homes
from benchmarks.agentsview import Agentsview
from benchmarks.corpus import Json, WrongAnswer, check
from benchmarks.databases import scratch_database
from benchmarks.postgres.server import wait_for_search_index
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import PROGRAM, TOKEN, Gateway, environment, megabytes_of, timed
from benchmarks.turns import Figures, Side, interleave

_SPEED_UPS = {400: 2, 4000: 5}  # The targets against agentsview, by the number of sessions.
_SAMPLE_SECONDS = 0.2
_NEW_LINES = 10
_LONGEST_WAIT_SECONDS = 60


def our_store(run: Run, sessions: int) -> Path:
    """This and the next are kept, so that `find` and `usage` need not import again."""
    return run.work / f"imported-{sessions}"


def their_store(run: Run, sessions: int) -> Path:
    return run.work / f"agentsview-{sessions}"


@contextmanager
def imported(run: Run, sessions: int, url: str | None) -> Iterator[Gateway]:
    """A gateway that has indexed a home of that size."""
    with (
        scratch_database(url) as flags,
        TemporaryDirectory(dir=run.work) as scratch,
        Gateway(Path(scratch) if url else our_store(run, sessions), *flags) as gateway,
    ):
        address = f"http://127.0.0.1:{gateway.port}"
        import_home(homes.of_many(run.work, sessions), "--url", address, "--token", TOKEN)
        gateway.drain()
        if flags:
            wait_for_search_index(flags[1])
        check("sessions", gateway.call("gateway.status")["sessions"], sessions)
        yield gateway


def whole_home(run: Run) -> None:
    sizes, sides = run.import_sizes or list(_SPEED_UPS), list[Side | None]()
    for sessions in map(run.scaled, sizes):
        home, data = homes.of_many(run.work, sessions), their_store(run, sessions)
        sides.append(partial(_ours, home, our_store(run, sessions), sessions))
        sides.append(partial(_theirs, run.agentsview, home, data, sessions) if run.agentsview else None)
    samples = interleave(run.runs, *sides)
    for size, ours, theirs in zip(sizes, samples[::2], samples[1::2], strict=True):
        sessions = run.scaled(size)
        megabytes = sum(path.stat().st_size for path in homes.of_many(run.work, sessions).rglob("*.jsonl")) / 1e6
        work = f"Import {sessions:,} sessions ({megabytes:,.0f} MB) until searchable"
        run.add(Row(work, ours["first"], "ms", "agentsview", theirs["first"], faster=_SPEED_UPS.get(size, 1)))
        work = "Import them again, with nothing new"
        run.add(Row(work, ours["again"], "ms", "agentsview", theirs["again"], within=2))
        memory = Row("Peak memory of that import", ours["peak"], "MB")
        if size != sizes[0]:
            memory.against, memory.other, memory.within = f"{run.scaled(sizes[0]):,} sessions", samples[0]["peak"], 1.25
        run.add(memory)


def new_line(run: Run) -> None:
    def side() -> Figures:
        times = []
        for word in islice(words, _NEW_LINES):
            homes.append(session.path(home), session.prompt(f"Where is {word}?"))
            times.append(timed(_wait_until_found, gateway, word)[0])
            homes.append(session.path(home), session.reply("It is here.", None))
            time.sleep(run.scale)  # A person's next prompt comes once the watcher is at rest.
        return {"median": statistics.median(times), "slowest": max(times)}

    megabytes, words = run.scaled(500), map(corpus.rare_word, count(1))
    with TemporaryDirectory(dir=run.work) as scratch:
        session = homes.with_one_long(home := Path(scratch, "home"), megabytes * 10**6)
        with Gateway(Path(scratch, "data"), "--watch", home=home) as gateway:
            while (watch := gateway.call("gateway.status")["watch"])["state"] != "watching" or watch["waiting"]:
                check("the watcher's problem", watch["problem"], None)
                time.sleep(0.1)
            check("files imported", watch["done"], 1)
            gateway.drain()
            (ours,) = interleave(run.runs, side)
    work = f"A new line of a {megabytes:,} MB transcript until `serve --watch` finds it"
    run.add(Row(f"{work}, median of {_NEW_LINES}", ours["median"], under=2000))
    run.add(Row("The same, slowest", ours["slowest"], under=2000))


def _ours(home: Path, data: Path, sessions: int) -> Figures:
    """The milliseconds until all is searchable and for a second import, and the peak megabytes of the first."""
    shutil.rmtree(data, ignore_errors=True)
    began = time.perf_counter()
    peak = _import(home, data, "imported", sessions)
    with Gateway(data, home=home) as gateway:
        gateway.drain()
        first = (time.perf_counter() - began) * 1000
        check("sessions", gateway.call("gateway.status")["sessions"], sessions)
        for number in (0, sessions - 1):
            check("hits", len(gateway.call("session.search", query=corpus.rare_word(number))["items"]), 1)
    return {"first": first, "again": timed(_import, home, data, "unchanged", sessions)[0], "peak": peak}


def _theirs(agentsview: Agentsview, home: Path, data: Path, sessions: int) -> Figures:
    shutil.rmtree(data, ignore_errors=True)
    first, again = (timed(agentsview.sync, home, data)[0] for _ in range(2))
    check("agentsview's sessions", agentsview.sessions(data), sessions)
    return {"first": first, "again": again}


def _import(home: Path, data: Path, outcome: str, sessions: int) -> float:
    report, peak = import_home(home, "--data", str(data))
    check(f"files {outcome}", report[outcome], sessions)
    return peak


def import_home(home: Path, *destination: str) -> tuple[Json, float]:
    """Returns the command's report, and the peak megabytes of the command and of its index worker."""

    def sample() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            samples.append(megabytes_of(process.pid, peak=True))

    samples, done = [0.0], threading.Event()
    command = [str(PROGRAM), "import", "--json", *destination]
    with subprocess.Popen(command, env=environment(home), stdout=subprocess.PIPE) as process:
        threading.Thread(target=sample, daemon=True).start()
        report, _ = process.communicate()
        done.set()
    check("the import's exit status", process.returncode, 0)
    return orjson.loads(report), max(samples)


def _wait_until_found(gateway: Gateway, word: str) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while not gateway.call("session.search", query=word)["items"]:
        if time.monotonic() > deadline:
            raise WrongAnswer(f"{word} was not found within {_LONGEST_WAIT_SECONDS} s")
        time.sleep(0.01)
