import pytest

from persistence.postgres import watch
from tests.postgres.relay import Relay
from tests.support import Host


@pytest.fixture
def impatient(monkeypatch):
    """Makes a replica in this process give up on a silent server after one second, where it would take eight."""
    monkeypatch.setattr(watch, "_TICK_SECONDS", 1 / 8)


@pytest.fixture
async def relay(database):
    async with Relay(database) as relay:
        yield relay


@pytest.fixture
async def start(tmp_path):
    """Starts a replica on a URL."""
    hosts = []

    async def start(url, **settings):
        hosts.append(Host(tmp_path / "unused", url))
        return await hosts[-1].start(**settings)

    yield start
    for host in hosts:
        await host.stop()
