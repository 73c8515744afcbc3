"""The operator's calls on an owner of 3,000 sessions: `python -m benchmarks.owners [URL]`.

With the URL of a PostgreSQL server, the store is a scratch database there.
"""

import http.client
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson

from benchmarks import corpus
from benchmarks.databases import scratch_database
from benchmarks.servers import HEADERS, Gateway, timed

_SESSIONS, _MESSAGES, _BATCH, _UPLOAD_MEGABYTES = 3000, 20, 50, 200
_SMALL, _LARGE = ("ann", "cy"), "bob"  # The large one's hash sorts last, so it is not on the first page.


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


def _pages(gateway: Gateway) -> tuple[float, float]:
    corpus.check("prompts", len(gateway.call("prompt.list")["items"]), 1)
    return _median(gateway, "owner.list", limit=1), _median(gateway, "prompt.list")


def _write(gateway: Gateway) -> float:
    return timed(gateway.call, "history.append", sessionId="s", messages=[{"role": "user", "content": "Hello"}])[0]


def _measure(gateway: Gateway) -> None:
    for owner in _SMALL:
        _fill(gateway, owner, 10)
    for session_id in ("s", "asked"):
        gateway.call("session.create", sessionId=session_id)
    gateway.call("session.prompt", sessionId="asked", content="Hello")
    gateway.drain()
    before = _pages(gateway)
    _fill(gateway, _LARGE, _SESSIONS)
    _transfer(gateway, "POST", f"/blobs?owner={_LARGE}", os.urandom(_UPLOAD_MEGABYTES * 10**6))
    gateway.drain()
    for method, small, large in zip(("owner.list", "prompt.list"), before, _pages(gateway), strict=True):
        print(f"{method}: {small:.1f} ms, and {large / small:.1f} times that with {_SESSIONS:,} more sessions")

    peak = gateway.megabytes(peak=True)
    took, size = timed(_transfer, gateway, "GET", f"/owners/export?owner={_LARGE}")
    grown = gateway.megabytes(peak=True) - peak
    print(f"export: {took / 1000:.1f} s for {size / 1e6:.0f} MB; peak memory +{grown:.0f} MB")

    purge = {"jsonrpc": "2.0", "id": 1, "method": "session.delete", "params": {"sessionId": "s0", "purge": True}}
    one_purge, _ = timed(gateway.post, f"/rpc?owner={_LARGE}", purge)
    quiet, beside = [_write(gateway) for _ in range(200)], []
    erase = orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": "owner.erase", "params": {"owner": _LARGE}})
    with ThreadPoolExecutor() as pool:
        erasing = pool.submit(timed, _transfer, gateway, "POST", "/rpc", erase)
        while not erasing.done():
            beside.append(_write(gateway))
    corpus.check("owners", len(gateway.call("owner.list")["items"]), len(_SMALL))
    print(f"erase: {erasing.result()[0] / 1000:.1f} s, or {erasing.result()[0] / one_purge:.1f} times one purge")
    for label, writes in (("alone", quiet), ("beside the erasure", beside)):
        print(f"another's write, {label}: median {statistics.median(writes):.1f} ms, longest {max(writes):.0f} ms")


def main(database: str | None = None) -> None:
    with (
        tempfile.TemporaryDirectory() as data,
        scratch_database(database) as flags,
        Gateway(Path(data), *flags) as gateway,
    ):
        _measure(gateway)


if __name__ == "__main__":
    main(*sys.argv[1:])
