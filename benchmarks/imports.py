"""Importing other tools' transcripts: all of a home at once, and a line at a time."""

import shutil
import statistics
import subprocess
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks import corpus, homes
from benchmarks.corpus import Json, WrongAnswer, check
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import PROGRAM, Gateway, environment, megabytes_of, timed

_SPEED_UPS = {400: 2, 4000: 5}  # The targets against agentsview, by the number of sessions.
_SAMPLE_SECONDS = 0.2
_NEW_LINES = 10
_LONGEST_WAIT_SECONDS = 60


def our_store(run: Run, sessions: int) -> Path:
    """This and the next are kept, so that `find` need not import again."""
    return run.work / f"imported-{sessions}"


def their_store(run: Run, sessions: int) -> Path:
    return run.work / f"agentsview-{sessions}"


def whole_home(run: Run) -> None:
    first: tuple[int, float] | None = None
    for size in run.import_sizes or _SPEED_UPS:
        sessions = run.scaled(size)
        home = homes.of_many(run.work, sessions)
        for store in our_store(run, sessions), their_store(run, sessions):
            shutil.rmtree(store, ignore_errors=True)
        took, again, peak = _ours(home, our_store(run, sessions), sessions)
        other_took, other_again = _theirs(run, home, their_store(run, sessions), sessions)
        megabytes = sum(path.stat().st_size for path in home.rglob("*.jsonl")) / 1e6
        work = f"Import {sessions:,} sessions ({megabytes:,.0f} MB) until searchable"
        run.add(Row(work, took, against="agentsview", other=other_took, faster=_SPEED_UPS.get(size, 1)))
        run.add(Row("Import them again, with nothing new", again, against="agentsview", other=other_again, within=2))
        memory = Row("Peak memory of that import", peak, "MB")
        if first:
            memory.against, memory.other, memory.within = f"{first[0]:,} sessions", first[1], 1.25
        run.add(memory)
        first = first or (sessions, peak)


def new_line(run: Run) -> None:
    megabytes = run.scaled(500)
    with TemporaryDirectory(dir=run.work) as scratch:
        session = homes.with_one_long(home := Path(scratch, "home"), megabytes * 10**6)
        with Gateway(Path(scratch, "data"), "--watch", home=home) as gateway:
            while (watch := gateway.call("gateway.status")["watch"])["state"] != "watching" or watch["waiting"]:
                check("the watcher's problem", watch["problem"], None)
                time.sleep(0.1)
            check("files imported", watch["done"], 1)
            gateway.drain()
            times = []
            for word in map(corpus.rare_word, range(1, _NEW_LINES + 1)):
                homes.append(session.path(home), session.prompt(f"Where is {word}?"))
                times.append(timed(_wait_until_found, gateway, word)[0])
                homes.append(session.path(home), session.reply("It is here.", None))
                time.sleep(run.scale)  # A person's next prompt comes once the watcher is at rest.
    work = f"A new line of a {megabytes:,} MB transcript until `serve --watch` finds it"
    run.add(Row(f"{work}, median of {_NEW_LINES}", statistics.median(times), under=2000))
    run.add(Row("The same, slowest", max(times), under=2000))


def _ours(home: Path, data: Path, sessions: int) -> tuple[float, float, float]:
    """The milliseconds until all is searchable and for a second import, and the peak megabytes of the first."""
    began = time.perf_counter()
    peak = _import(home, data, "imported", sessions)
    with Gateway(data, home=home) as gateway:
        gateway.drain()
        took = (time.perf_counter() - began) * 1000
        check("sessions", gateway.call("gateway.status")["sessions"], sessions)
        for number in (0, sessions - 1):
            check("hits", len(gateway.call("session.search", query=corpus.rare_word(number))["items"]), 1)
    return took, timed(_import, home, data, "unchanged", sessions)[0], peak


def _theirs(run: Run, home: Path, data: Path, sessions: int) -> tuple[float | None, float | None]:
    if not run.agentsview:
        return None, None
    took, again = (timed(run.agentsview.sync, home, data)[0] for _ in range(2))
    check("agentsview's sessions", run.agentsview.sessions(data), sessions)
    return took, again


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
