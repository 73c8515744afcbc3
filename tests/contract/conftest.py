import pytest

from tests.contract.pair import Pair


@pytest.fixture
async def pair(tmp_path, backend, request):
    pair = Pair(tmp_path / "data", request.getfixturevalue("database") if backend == "postgres" else None)
    yield await pair.start()
    await pair.stop()
