import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, settings

from persistence.postgres.database import Database
from tests.postgres.cluster import running_cluster
from tests.support import Host

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("contract") and "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", ["files", "postgres"])


@pytest.fixture
def backend():
    return "files"


@pytest.fixture(scope="session")
def cluster():
    async def add_schema():
        async with Database(f"postgresql://postgres@127.0.0.1:{cluster.port}/template1", "tests").opened():
            pass

    with running_cluster() as cluster, ThreadPoolExecutor() as thread:  # This thread may be running a test's loop.
        thread.submit(asyncio.run, add_schema()).result()
        yield cluster


@pytest.fixture
def database(cluster):
    """The URL of a new database. It has the schema already, because the migrations take longer than most tests."""
    return cluster.new_database()


@pytest.fixture
async def empty_database(database):
    await Host(None, database).sql("DROP SCHEMA sessiongate CASCADE")
    return database


@pytest.fixture
async def cold(tmp_path, backend, request):
    """A store whose gateway has not been started."""
    host = Host(tmp_path / "data", request.getfixturevalue("database") if backend == "postgres" else None)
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
