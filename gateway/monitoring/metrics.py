"""One gateway's Prometheus metrics. A scrape reads only memory, so it works while the store is down.

They are plain numbers until they are scraped. The library's own types take locks, which every call would pay for.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from time import perf_counter
from typing import Any

UNKNOWN_METHOD = "unknown"  # All the method names that clients make up share this label.
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Histogram:
    def __init__(self) -> None:
        self._counts = [0] * (len(_BUCKETS) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(_BUCKETS, seconds)] += 1
        self.total += seconds

    @contextmanager
    def time(self) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        finally:
            self.observe(perf_counter() - began)

    def buckets(self) -> list[tuple[str, int]]:
        return list(zip([*map(str, _BUCKETS), "+Inf"], accumulate(self._counts), strict=True))


class Gauge:
    def __init__(self) -> None:
        self.read: Callable[[], float] = lambda: 0

    def set_function(self, read: Callable[[], float]) -> None:
        self.read = read


class Metrics:
    """Only the event loop may change these."""

    def __init__(self) -> None:
        self.calls: Counter[tuple[str, str]] = Counter()  # by method and outcome
        self.latency: defaultdict[str, Histogram] = defaultdict(Histogram)  # by method
        self.sync_seconds = Histogram()
        self.live_actors, self.index_lag, self.spooled = Gauge(), Gauge(), Gauge()
        self.probes = 0

    def scrape(self) -> bytes:
        from prometheus_client import generate_latest  # A command's own gateway is never scraped, and starts sooner.

        return generate_latest(self)

    def collect(self) -> Iterator[Any]:
        """The library calls this for a scrape."""
        from prometheus_client import ProcessCollector
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        yield from ProcessCollector(registry=None).collect()
        calls = CounterMetricFamily("sessiongate_calls", "JSON-RPC calls finished.", labels=["method", "outcome"])
        for labels, count in self.calls.items():
            calls.add_metric(labels, count)
        yield calls
        latency = HistogramMetricFamily("sessiongate_call_seconds", "Time until a reply is ready.", labels=["method"])
        for method, times in self.latency.items():
            latency.add_metric([method], times.buckets(), times.total)
        yield latency
        syncs = self.sync_seconds
        yield HistogramMetricFamily(
            "sessiongate_sync_seconds", "Time to make a commit durable.", syncs.buckets(), syncs.total
        )
        for name, meaning, gauge in (
            ("live_actors", "Sessions that have an actor.", self.live_actors),
            ("index_lag_sessions", "Sessions whose index is behind their log.", self.index_lag),
            ("spooled_bytes", "Unread replies and unfinished requests.", self.spooled),
        ):
            yield GaugeMetricFamily(f"sessiongate_{name}", meaning, gauge.read())
        yield CounterMetricFamily("sessiongate_probes", "Logs read to learn if a session is blank.", self.probes)
