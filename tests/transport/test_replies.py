"""Small writes are answered with no task, and those that are ready together leave in one write to the socket."""

import asyncio

from gateway.transport.outbox import Outbox
from tests.persistence.disks import WatchedDisk
from tests.support import chunk, until


async def held_writes(cold, count):
    """A socket with so many writes in progress, which wait for the disk."""
    host = await cold.start(disk=(disk := WatchedDisk()))
    await host.call("session.prompt", sessionId=await host.new("s"), content="go")
    socket = await host.socket()
    await host.settle()
    disk.syncing.clear()
    sent = [await socket.send("session.append", sessionId="s", events=[chunk(f"{n},")]) for n in range(count)]
    await socket.call("gateway.status")
    return host, disk, socket, sent


async def test_replies_that_are_ready_together_share_a_write_and_keep_their_order(cold, monkeypatch):
    class Counted:
        def __init__(self, transport):
            self.is_closing, self._write = transport.is_closing, transport.write

        def write(self, data):
            writes.append(data)
            self._write(data)

    writes, start = [], Outbox.__init__
    monkeypatch.setattr(Outbox, "__init__", lambda self, ws, link, *rest: start(self, ws, Counted(link), *rest))
    _, disk, socket, sent = await held_writes(cold, 200)
    assert len(asyncio.all_tasks()) < 100
    writes.clear()
    disk.syncing.set()
    assert [(await socket.reply(id))["result"]["seq"] for id in sent] == list(range(2, 202))
    assert len(writes) < 5


async def test_writes_whose_client_has_left_are_stored_and_give_back_their_share_of_memory(cold):
    host, disk, socket, _ = await held_writes(cold, 20)
    await socket.link.close()
    disk.syncing.set()
    await until(lambda: not host.gateway.budget._small_requests)
    (draft,) = (await host.call("session.open", sessionId="s"))["drafts"]
    assert draft["text"] == "".join(f"{n}," for n in range(20))
