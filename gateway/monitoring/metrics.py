"""One gateway's Prometheus metrics. A scrape reads only memory, so it works while the store is down."""

from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

UNKNOWN_METHOD = "unknown"  # All the method names that clients make up share this label.
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        ours: dict[str, Any] = {"namespace": "sessiongate", "registry": self._registry}
        calls = Counter("calls", "JSON-RPC calls finished.", ["method", "outcome"], **ours)
        latency = Histogram("call_seconds", "Time until a reply is ready.", ["method"], buckets=_BUCKETS, **ours)
        # Every call is counted, and finding a series by its labels takes longer than adding to it.
        self.calls, self.latency = cache(calls.labels), cache(latency.labels)
        self.sync_seconds = Histogram("sync_seconds", "Time to make a commit durable.", buckets=_BUCKETS, **ours)
        self.live_actors = Gauge("live_actors", "Sessions that have an actor.", **ours)
        self.index_lag = Gauge("index_lag_sessions", "Sessions whose index is behind their log.", **ours)
        self.spooled = Gauge("spooled_bytes", "Unread replies and unfinished requests.", **ours)
        self.probes = Counter("probes", "Logs read to learn if a session is blank.", **ours)

    def scrape(self) -> bytes:
        # The library adds a `_created` series to each metric, and can only be told not to for the whole process.
        return b"".join(line for line in generate_latest(self._registry).splitlines(True) if b"_created" not in line)
