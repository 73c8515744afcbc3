from functools import partial

import pytest

from gateway.sessions import stale_lists
from gateway.sessions.retention import purge_everyone
from persistence.schema.shapes import MAX_INT
from tests.support import Host, chunk, message
from tests.users.people import SECRET, sign_in, token

pytestmark = pytest.mark.contract


@pytest.fixture
async def other(host, tmp_path):
    """Another replica, where the back end has them."""
    if not host.database:
        yield host
        return
    replica = await Host(tmp_path / "unused", host.database).start()
    yield replica
    await replica.stop()


async def next_stale_lists(socket):
    """The list's rows come from another feed, and so may arrive before or after."""
    while (note := await socket.note())["method"] != "list.stale":
        pass
    return note["params"]["lists"]


async def told(socket, name):
    while name not in await next_stale_lists(socket):
        pass


async def test_each_change_to_a_search_or_the_trash_is_told(host, other, monkeypatch):
    monkeypatch.setattr(stale_lists, "_SECONDS_BETWEEN", 0)
    await host.new("s", message("a", "first"), message("b", "a secret"), message("c", "a riddle"))
    call, gateway = partial(host.call, sessionId="s"), host.gateway
    changes = [
        ("search", partial(call, "history.upsert", message=message("b", "a secret, edited"))),
        ("search", partial(call, "session.update", title="Renamed")),
        ("search", partial(call, "session.redact", text="secret")),
        ("trash", partial(call, "session.delete")),
        ("trash", partial(host.call, "gateway.redact", text="riddle")),
        ("trash", partial(call, "session.restore")),
        ("trash", partial(call, "session.delete")),
        ("trash", partial(call, "trash.empty")),
        ("search", partial(host.new, "s", message("a"))),
        ("trash", partial(call, "session.delete")),
        ("trash", partial(purge_everyone, gateway.store, gateway.index, gateway.actors, MAX_INT)),
    ]
    for name, change in changes:
        socket = await other.socket()
        await socket.call("list.subscribe", stale=True)
        await change()
        await told(socket, name)
        await socket.link.close()


async def test_only_those_who_ask_are_told_and_chunks_do_not_count(host, monkeypatch):
    monkeypatch.setattr(stale_lists, "_SECONDS_BETWEEN", 0)
    await host.new("s", message("a"))
    await host.new("binned")
    asking, plain = await host.socket(), await host.socket()
    await plain.call("list.subscribe")
    await asking.call("list.subscribe", stale=True)
    await host.call("session.prompt", sessionId="s", content="Go")
    assert await next_stale_lists(asking) == ["search"]
    await host.settle()
    await host.call("session.delete", sessionId="binned")
    await told(asking, "trash")  # A deletion marks the trash last, so the feed has now sent all that it had.
    for text in "abc":
        await host.call("session.append", sessionId="s", events=[chunk(text, 2)])
    await host.call("trash.empty")
    assert await next_stale_lists(asking) == ["trash"]
    assert (await plain.note())["method"] == "list.changed"
    while (method := (await plain.note())["method"]) != "list.removed":
        assert method == "list.changed"
    await plain.call("gateway.status")
    assert plain.notes == []


async def test_nobody_is_told_of_another_owners_changes(cold, monkeypatch):
    monkeypatch.setattr(stale_lists, "_SECONDS_BETWEEN", 0)
    host = await cold.start(jwt_secret=SECRET)
    await host.new("binned")
    await host.call("session.delete", sessionId="binned")
    await host.settle()
    ann, socket = await sign_in(host, token("ann")), await host.socket()
    hers = await ann.socket()
    for subscriber in (socket, hers):
        await subscriber.call("list.subscribe", stale=True)
    await ann.new("s", message("a"))
    await ann.call("session.delete", sessionId="s")
    await told(hers, "trash")
    await socket.call("gateway.status")
    assert socket.notes == []
    await host.call("trash.empty")
    assert (await socket.note())["params"] == {"lists": ["trash"]}
