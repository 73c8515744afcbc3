import shutil

from tests.cli.running import run_json
from tests.persistence.disks import WatchedDisk
from tests.support import Host, message, turn


class CopyingDisk(WatchedDisk):
    """Copies the data folder at every step. A copy is what a kill there would leave, since no clean-up has run."""

    def __init__(self, data):
        super().__init__()
        self.data, self.copies, self.copying = data, [], False

    def _step(self, name):
        super()._step(name)
        if self.copying:
            copy = self.data.with_name(f"{len(self.copies)}-{name}")
            self.copies.append(shutil.copytree(self.data, copy, ignore=shutil.ignore_patterns("*-shm")))


async def test_compaction_killed_at_any_disk_step_leaves_the_same_events(cold):
    frames = cold.seed("s", *(turn(n, message(f"m{n}")) for n in range(1, 60)))
    cold.path("s").write_bytes(b"".join(frames) + frames[-1][:20])  # A torn tail adds the steps that set it aside.
    disk = CopyingDisk(cold.data)
    host = await cold.start(disk=disk)
    await host.settle()
    events, history = await host.events("s"), await host.history("s")

    disk.copying = True
    await run_json(host.data, "compact")
    disk.copying = False

    assert {"create", "write", "sync", "rename", "sync_folder"} <= {copy.name.split("-")[1] for copy in disk.copies}
    assert len({Host(copy).path("s").stat().st_size for copy in disk.copies}) >= 2
    for copy in disk.copies:
        after = await Host(copy).start()
        try:
            assert (await after.events("s"), await after.history("s")) == (events, history), copy.name
            await after.call("session.compact", sessionId="s")
            assert await after.events("s") == events
            assert after.path("s").read_bytes() == host.path("s").read_bytes()
        finally:
            await after.stop()
