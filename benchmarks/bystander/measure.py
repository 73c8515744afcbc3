"""Runs each case on a gateway and a store of its own."""

import multiprocessing
import tempfile
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.bystander import rounds
from benchmarks.bystander.cases import CASES, Case, Work
from benchmarks.bystander.users import SECRET, User
from benchmarks.databases import scratch_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, timed
from benchmarks.turns import Figures, interleave

_TARGET_MS = 1000
_CAP_MB = 2**30 / 1e6
_IDLE_ROUNDS = 50
_PAUSE_SECONDS = 0.02


def bystander(run: Run) -> None:
    # The heavy user has a process of its own, so that its parsing never holds the bystander's GIL.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as heavy_client:
        for database in dict.fromkeys([None, run.database]):
            for name in run.cases or CASES:
                (got,) = interleave(run.runs, partial(_in_new_store, run, CASES[name], heavy_client, database))
                title = f"{CASES[name].title}{', on PostgreSQL' if database else ''}: the bystander's worst time"
                run.add(Row(title, got["worst"], against="idle", other=got["idle"], under=_TARGET_MS))
                run.add(Row("The same: peak memory", got["peak"], "MB", under=_CAP_MB))
                if CASES[name].restart:
                    run.add(Row("The same: memory after a restart", got["restarted"], "MB", under=_CAP_MB))


def _in_new_store(run: Run, case: Case, heavy_client: Executor, database: str | None) -> Figures:
    with tempfile.TemporaryDirectory(dir=run.work) as data, scratch_database(database) as flags:
        return _measure(run, case, heavy_client, Path(data), ["--jwt-secret", SECRET, *flags])


def _measure(run: Run, case: Case, heavy_client: Executor, data: Path, flags: list[str]) -> Figures:
    with Gateway(data, *flags) as gateway:
        heavy, other, numbers = User(gateway.port, "heavy"), User(gateway.port, "bystander"), count()

        def timed_round() -> float:
            time.sleep(_PAUSE_SECONDS)
            return timed(case.round, other, next(numbers))[0]

        other.call("session.create", sessionId=rounds.SESSION)
        if case.prepare:
            heavy_client.submit(case.prepare, heavy, run.scale).result()
        timed_round()  # This starts the gateway's worker processes.
        idle = max(timed_round() for _ in range(run.scaled(_IDLE_ROUNDS)))
        working, worst, peak = heavy_client.submit(_work_and_drain, case.work, heavy, run.scale), 0.0, 0.0
        while not (worst and working.done()):
            worst = max(worst, timed_round())
            peak = max(peak, gateway.megabytes(peak=True))  # A worker that ends takes its own peak with it.
        working.result()
        peak = max(peak, gateway.megabytes(peak=True))
    figures = {"idle": idle, "worst": worst, "peak": peak}
    if case.restart:
        with Gateway(data, *flags) as gateway:
            User(gateway.port, "heavy").drain()
            figures["restarted"] = gateway.megabytes()
    return figures


def _work_and_drain(work: Work, user: User, scale: float) -> None:
    """Indexing what the heavy user wrote is part of its work."""
    work(user, scale)
    user.drain()
