import pytest

from persistence.errors import Conflict, NotFound
from persistence.names import name_of
from tests.support import message, request, turn


@pytest.mark.contract
async def test_creating_again_returns_the_session_unless_the_cwd_differs(host):
    first = await host.call("session.create", sessionId="s", cwd="/a", title="First")
    assert await host.call("session.create", sessionId="s", cwd="/a", title="Second") == first
    with pytest.raises(Conflict):
        await host.call("session.create", sessionId="s", cwd="/b")


@pytest.mark.contract
async def test_an_import_needs_an_empty_history(host):
    await host.new("s", message("a"))
    with pytest.raises(Conflict):
        await host.call("session.import", sessionId="s", source={}, messages=[message("b")])
    await host.call("history.retract", sessionId="s", messageIds=["a"])
    await host.call("session.import", sessionId="s", source={}, messages=[message("b")])
    assert await host.ids("s") == ["b"]


@pytest.mark.contract
async def test_the_file_name_of_a_long_id_does_not_reach_its_session(host):
    name = name_of(await host.new("A" * 200))
    with pytest.raises(Conflict):
        await host.call("session.create", sessionId=name)
    with pytest.raises(NotFound):
        await host.page(name)


@pytest.mark.contract
@pytest.mark.parametrize(
    ("method", "params"), [("session.create", {}), ("session.import", {"source": {}, "messages": [message("a")]})]
)
async def test_a_long_id_is_kept_when_its_file_name_started_the_actor(host, method, params):
    id = "A" * 200
    batch = [request("session.peek", 1, sessionId=name_of(id)), request(method, 2, sessionId=id, **params)]
    async with host.remote.http.post(f"{host.url}/rpc", json=batch) as response:
        assert ["result" in reply for reply in await response.json()] == [False, True]
    assert list(await host.rows()) == [id]


async def test_only_logs_that_have_not_been_read_count_as_pending_rows(cold):
    cold.seed("stored", turn(1, message("a")))
    host = await cold.start(catch_up=False)
    await host.new("live", message("b"))
    assert (await host.call("gateway.status"))["pendingRows"] == 1
    await host.history("stored")
    assert (await host.call("gateway.status"))["pendingRows"] == 0
