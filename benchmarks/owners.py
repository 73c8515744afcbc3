"""The operator's calls on an owner of 3,000 sessions: `python -m benchmarks.owners [URL]`.

With the URL of a PostgreSQL server, the store is a scratch database there.
"""

import http.client
import os
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import orjson

from benchmarks import corpus, report
from benchmarks.databases import scratch_database
from benchmarks.report import Row
from benchmarks.servers import HEADERS, Gateway, timed
from benchmarks.turns import Figures, interleave

_MESSAGES, _BATCH = 20, 50
_UPLOAD_BYTES_A_SESSION = 200e6 / 3000
_SMALL, _LARGE = ("ann", "cy"), "bob"  # The large one's hash sorts last, so it is not on the first page.
_WRITES: dict[str, Callable[[list[float]], float]] = {"median": statistics.median, "longest": max}


def _fill(gateway: Gateway, owner: str, sessions: int) -> None:
    for first in range(0, sessions, _BATCH):
        calls = []
        for number in range(first, min(first + _BATCH, sessions)):
            params = {"sessionId": f"s{number}", "source": {}, "messages": corpus.transcript(number, _MESSAGES)}
            calls.append({"jsonrpc": "2.0", "id": number, "method": "session.import", "params": params})
        replies = gateway.post(f"/rpc?owner={owner}", calls)  # type: ignore[arg-type]
        corpus.check("imports", sum("result" in reply for reply in replies), len(calls))


def _transfer(gateway: Gateway, method: str, path: str, body: bytes | None = None) -> int:
    """A request on a connection of its own. Returns the size of the answer."""
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
    connection.request(method, path, body, HEADERS)
    response = connection.getresponse()
    corpus.check("status", response.status, 200)
    return sum(map(len, iter(lambda: response.read(2**20), b"")))


def _median(gateway: Gateway, method: str, **params: object) -> float:
    return statistics.median(timed(gateway.call, method, **params)[0] for _ in range(51))


def _pages(gateway: Gateway, when: str) -> Figures:
    corpus.check("prompts", len(gateway.call("prompt.list")["items"]), 1)
    return {
        f"owner.list {when}": _median(gateway, "owner.list", limit=1),
        f"prompt.list {when}": _median(gateway, "prompt.list"),
    }


def _write(gateway: Gateway) -> float:
    return timed(gateway.call, "history.append", sessionId="s", messages=[{"role": "user", "content": "Hello"}])[0]


def _measure(gateway: Gateway, sessions: int) -> Figures:
    for owner in _SMALL:
        _fill(gateway, owner, 10)
    for session_id in ("s", "asked"):
        gateway.call("session.create", sessionId=session_id)
    gateway.call("session.prompt", sessionId="asked", content="Hello")
    gateway.drain()
    before = _pages(gateway, "before")
    _fill(gateway, _LARGE, sessions)
    _transfer(gateway, "POST", f"/blobs?owner={_LARGE}", os.urandom(round(sessions * _UPLOAD_BYTES_A_SESSION)))
    gateway.drain()
    return {**before, **_pages(gateway, "after"), **_export(gateway), **_erase(gateway)}


def _export(gateway: Gateway) -> Figures:
    peak = gateway.megabytes(peak=True)
    took, size = timed(_transfer, gateway, "GET", f"/owners/export?owner={_LARGE}")
    return {"export": took / 1000, "export size": size / 1e6, "export memory": gateway.megabytes(peak=True) - peak}


def _erase(gateway: Gateway) -> Figures:
    purge = {"jsonrpc": "2.0", "id": 1, "method": "session.delete", "params": {"sessionId": "s0", "purge": True}}
    one_purge, _ = timed(gateway.post, f"/rpc?owner={_LARGE}", purge)
    quiet, beside = [_write(gateway) for _ in range(200)], list[float]()
    erase = orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": "owner.erase", "params": {"owner": _LARGE}})
    with ThreadPoolExecutor() as pool:
        erasing = pool.submit(timed, _transfer, gateway, "POST", "/rpc", erase)
        while not (beside and erasing.done()):
            beside.append(_write(gateway))
    corpus.check("owners", len(gateway.call("owner.list")["items"]), len(_SMALL))
    figures = {"erase": erasing.result()[0], "purge": one_purge}
    for name, pick in _WRITES.items():
        figures |= {f"{name} alone": pick(quiet), f"{name} beside": pick(beside)}
    return figures


def _in_new_store(database: str | None, sessions: int) -> Figures:
    with (
        tempfile.TemporaryDirectory() as data,
        scratch_database(database) as flags,
        Gateway(Path(data), *flags) as gateway,
    ):
        return _measure(gateway, sessions)


@click.command()
@click.argument("database", metavar="[URL]", required=False)
@click.option("--sessions", type=click.IntRange(2), default=3000, show_default=True, help="The upload grows with them.")
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="Each has a new store.")
def main(database: str | None, sessions: int, runs: int) -> None:
    """Measure the operator's calls on a large owner."""
    (got,) = interleave(runs, partial(_in_new_store, database, sessions))
    rows = []
    for method in "owner.list", "prompt.list":
        work = f"`{method}`, with {sessions:,} more sessions"
        rows.append(Row(work, got[f"{method} after"], "ms", "before", got[f"{method} before"]))
    rows.append(Row(f"Exporting the owner, {got['export size'][0]:,.0f} MB", got["export"], "s"))
    rows.append(Row("The same: growth of peak memory", got["export memory"], "MB"))
    rows.append(Row("Erasing the owner", got["erase"], "ms", "one purge", got["purge"]))
    for name in _WRITES:
        work = f"Another user's {name} write meanwhile"
        rows.append(Row(work, got[f"{name} beside"], "ms", "alone", got[f"{name} alone"]))
    click.echo(report.figures(rows, runs))


if __name__ == "__main__":
    main()
