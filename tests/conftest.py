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
