"""A gateway's meters in Prometheus's text format. A scrape reads only memory, so it works while the store is down."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.monitoring.meters import BOUNDS, Durations, Meters


class Exporter(Collector):
    content_type = CONTENT_TYPE_PLAIN_0_0_4

    def __init__(self, meters: Meters, counts: Callable[[], tuple[int, int, int]]) -> None:
        """`counts` gives the numbers of actors, of sessions whose index is behind, and of probes."""
        self._meters, self._counts = meters, counts
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def scrape(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        meters, (actors, lag, probes) = self._meters, self._counts()
        calls = CounterMetricFamily("sessiongate_calls", "JSON-RPC calls finished.", labels=["method", "outcome"])
        for labels, count in meters.calls.items():
            calls.add_metric(labels, count)
        yield calls
        latency = HistogramMetricFamily("sessiongate_call_seconds", "Time until a reply is ready.", labels=["method"])
        for method, durations in meters.latency.items():
            latency.add_metric([method], _buckets(durations), durations.seconds)
        yield latency
        yield HistogramMetricFamily(
            "sessiongate_sync_seconds", "Time to make a commit durable.", _buckets(meters.syncs), meters.syncs.seconds
        )
        yield GaugeMetricFamily("sessiongate_live_actors", "Sessions that have an actor.", actors)
        yield GaugeMetricFamily("sessiongate_index_lag_sessions", "Sessions whose index is behind their log.", lag)
        yield CounterMetricFamily("sessiongate_probes", "Logs read to learn if a session is blank.", probes)


def _buckets(durations: Durations) -> list[tuple[str, float]]:
    return list(zip([*map(str, BOUNDS), "+Inf"], accumulate(durations.counts), strict=True))
