from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Host

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
async def cold(tmp_path):
    """A data folder whose gateway has not been started."""
    host = Host(tmp_path / "data")
    yield host
    await host.stop()


@pytest.fixture
async def host(cold):
    return await cold.start()


@pytest.fixture
def remote(host):
    return host.remote


@pytest.fixture
def tally(record_property):
    """Counts what a test tried. The totals end the run's report, from all workers."""
    return record_property


def pytest_terminal_summary(terminalreporter):
    totals = Counter()
    for report in terminalreporter.getreports("passed"):
        for what, count in report.user_properties:
            totals[what] += count
    for what, count in sorted(totals.items()):
        terminalreporter.write_line(f"{count:>10,}  {what}")
