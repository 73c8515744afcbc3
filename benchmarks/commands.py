"""`sessiongate list` and `search`, from the start of the process to its exit."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks import corpus
from benchmarks.corpus import COMMON, Shape, check
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import PROGRAM, Gateway, environment, timed
from benchmarks.turns import Figures, interleave

_CALLS = 5  # in a run
_LISTED, _FOUND = 50, 20  # what the commands print by default

Launch = Callable[[list[str | Path], dict[str, str]], bytes]  # It gives what the command printed.


def _to_pipe(command: list[str | Path], env: dict[str, str]) -> bytes:
    return subprocess.run(command, env=env, capture_output=True, check=True).stdout


_OUTPUTS: dict[str, Launch] = {"a pipe": _to_pipe}

if sys.platform != "win32":

    def _to_terminal(command: list[str | Path], env: dict[str, str]) -> bytes:
        ours, theirs = os.openpty()
        printed, env = b"", env | {"TERM": "xterm", "COLUMNS": "120"}
        with subprocess.Popen(command, env=env, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            with suppress(OSError):  # How Linux says that the other end has closed.
                while piece := os.read(ours, 65536):
                    printed += piece
        os.close(ours)
        check("exit status", process.returncode, 0)
        return printed

    _OUTPUTS["a terminal"] = _to_terminal


class _Release:
    """A program, and a data folder that only it has indexed."""

    def __init__(self, program: Path, folder: Path, logs: Path) -> None:
        self._program, self._data = program, folder / "data"
        shutil.copytree(logs, self._data / "sessions")
        # An installed program has its bytecode, but a checkout may not. The first call of each command writes it here.
        self._env = environment(program=program) | {"PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)
        with self.serving():
            pass

    @contextmanager
    def serving(self) -> Iterator[None]:
        with Gateway(self._data, program=self._program) as gateway:
            gateway.drain()
            yield

    def time(self, launch: Launch, arguments: list[str], expected: list[str]) -> Figures:
        took, printed = timed(launch, [self._program, *arguments, "--data", self._data], self._env)
        text = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\r", "", printed.decode())
        check(f"the sessions of {arguments[0]}", re.findall(r"(?m)^s\d{6}\b", text), expected)
        return {"ms": took}


def _newest_hits(shape: Shape) -> Iterator[str]:
    """The session of each message that holds the common word."""
    for number in reversed(range(shape.sessions)):
        for message in corpus.transcript(number, shape.messages):
            if COMMON in corpus.text_of(message).split():
                yield corpus.session_id(number)


def _measure(run: Run, shape: Shape, releases: list[_Release], situation: str) -> None:
    cases = [
        (["list"], corpus.newest_first(shape)[:_LISTED]),
        (["search", COMMON], list(islice(_newest_hits(shape), _FOUND))),
    ]
    for arguments, expected in cases:
        for output, launch in _OUTPUTS.items():
            sides = [partial(release.time, launch, arguments, expected) for release in releases]
            interleave(1, *sides)  # This leaves the bytecode, and is not counted.
            ours, *earlier = (samples["ms"] for samples in interleave(run.runs, *sides, calls=_CALLS))
            work = f"`sessiongate {arguments[0]}` to {output}, {shape.sessions:,} sessions, {situation}"
            run.add(Row(work, ours, against="earlier release", other=earlier[0] if earlier else None, within=0.5))


def start_to_exit(run: Run) -> None:
    shape = run.many(1000, 20)
    logs, programs = run.store(shape).path / "sessions", filter(None, [PROGRAM, run.earlier])
    with tempfile.TemporaryDirectory(dir=run.work) as scratch, ExitStack() as gateways:
        releases = [_Release(program, Path(scratch, str(at)), logs) for at, program in enumerate(programs)]
        _measure(run, shape, releases, "no gateway running")
        for release in releases:
            gateways.enter_context(release.serving())
        _measure(run, shape, releases, "a gateway running")
