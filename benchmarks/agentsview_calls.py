"""Times some calls to agentsview's server. It is a program of its own, to run in that server's network namespace."""

import http.client
import json
import subprocess
import sys
import time
from contextlib import suppress

from benchmarks.corpus import WrongAnswer
from benchmarks.servers import timed

_PORT = 8080
_START_SECONDS = 120


def main(program: str, paths: list[str]) -> None:
    """Prints the milliseconds and the answer of each call."""
    flags = ["--no-browser", "--no-sync", "--no-update-check", "--port", str(_PORT)]
    with subprocess.Popen([program, "serve", *flags], stdout=subprocess.DEVNULL) as server:
        try:
            _wait_until_ready()
            print(json.dumps([timed(_get, path) for path in paths]))
        finally:
            server.terminate()


def _wait_until_ready() -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError, WrongAnswer):
            _get("version")
            return
        time.sleep(0.1)
    raise TimeoutError(f"agentsview did not answer within {_START_SECONDS} s")


def _get(path: str) -> object:
    connection = http.client.HTTPConnection("127.0.0.1", _PORT, timeout=600)
    connection.request("GET", f"/api/v1/{path}")
    with connection.getresponse() as response:
        if response.status != 200:
            raise WrongAnswer(f"agentsview's {path}: HTTP {response.status} {response.read(300)!r}")
        return json.load(response)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
