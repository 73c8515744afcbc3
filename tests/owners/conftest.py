import pytest

from tests.support import Host
from tests.users.people import SECRET


@pytest.fixture
async def host(cold):
    return await cold.start(jwt_secret=SECRET)


@pytest.fixture
async def replica(host, tmp_path):
    """Another gateway on the same database. A data folder has only the one."""
    if not host.database:
        yield host
        return
    other = Host(tmp_path / "unused", host.database)
    yield await other.start(jwt_secret=SECRET)
    await other.stop()
