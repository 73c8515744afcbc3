"""Servers as real processes, with one HTTP client for all of them."""

import http.client
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import orjson
import psutil

from benchmarks.corpus import Json, WrongAnswer

T = TypeVar("T")
TOKEN = "benchmark"
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
ROOT = Path(__file__).parents[1]
PROGRAM = Path(sys.executable).with_name("sessiongate")


def timed(work: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[float, T]:
    """Milliseconds taken, and the result."""
    start = time.perf_counter()
    result = work(*args, **kwargs)
    return (time.perf_counter() - start) * 1000, result


def megabytes_of(pid: int, *, peak: bool) -> float:
    """Resident memory of a process and its descendants. Only Linux tells the peak; elsewhere it is the latest."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in [parent := psutil.Process(pid), *parent.children(recursive=True)]:
            with suppress(psutil.Error, OSError, IndexError):  # A worker may have just ended.
                if peak and sys.platform == "linux":
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    total += int(status.partition("VmHWM:")[2].split()[0]) * 1024
                else:
                    total += process.memory_info().rss
    return total / 1e6


def environment(home: Path | None = None, program: Path = PROGRAM) -> dict[str, str]:
    """For running sessiongate. Given a home, nothing is left that could lead it to the user's own transcripts."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SESSIONGATE_")}
    if program != PROGRAM:  # Another release must not import this one's code.
        kept.pop("PYTHONPATH", None)
    if home is None:
        return kept
    needed = "PATH", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "SYSTEMROOT"
    kept = {name: value for name, value in kept.items() if name in needed}
    return kept | {"HOME": str(home), "USERPROFILE": str(home)}


class Server:
    """A process that prints its loopback address once it listens."""

    def __init__(self, command: Sequence[str | Path], cwd: Path = ROOT, env: dict[str, str] | None = None) -> None:
        self._launched = time.perf_counter()
        self._process = subprocess.Popen(command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout
        for line in self._process.stdout:
            if found := re.search(rb"http://127\.0\.0\.1:(\d+)", line):
                self.port = int(found[1])
                break
        else:
            raise RuntimeError(f"{command} exited with {self._process.wait()} before it listened")
        self._http = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()
        self._process.terminate()
        self._process.communicate()

    def since_launch(self) -> float:
        return (time.perf_counter() - self._launched) * 1000

    def post(self, path: str, body: Json) -> Any:
        self._http.request("POST", path, orjson.dumps(body), HEADERS)
        response = self._http.getresponse()
        answer = response.read()
        if response.status != 200:
            raise WrongAnswer(f"{path}: HTTP {response.status} {answer[:300]!r}")
        return orjson.loads(answer)

    def megabytes(self, *, peak: bool = False) -> float:
        return megabytes_of(self._process.pid, peak=peak)


class Gateway(Server):
    def __init__(self, data: Path, *options: str, home: Path | None = None, program: Path = PROGRAM) -> None:
        flags = ["--port", "0", "--token", TOKEN, "--json", "--exit-with-stdin", *options]
        super().__init__([program, "serve", "--data", data, *flags], env=environment(home, program))

    def call(self, method: str, **params: Any) -> Any:
        reply = self.post("/rpc", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        if "error" in reply:
            raise WrongAnswer(f"{method}: {reply['error']}")
        return reply["result"]

    def drain(self) -> None:
        """Wait until the indexes have caught up."""
        while self.call("gateway.status")["pending"]:
            time.sleep(0.01)
