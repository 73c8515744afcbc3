import pytest

from tests.agents.support import Scripted


@pytest.fixture
def agent(tmp_path):
    return Scripted(tmp_path / "agent")


@pytest.fixture
async def host(cold, agent, tmp_path):
    await cold.start(agents=(agent.setting,))
    await cold.new("s", cwd=str(tmp_path))
    return cold
