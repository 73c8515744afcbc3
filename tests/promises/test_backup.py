"""The backup procedure, taken from the manual itself, on a gateway that is being written to."""

import asyncio
import itertools
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import COMMAND, Host, message, until

MANUAL = Path(__file__).parents[2] / "docs" / "reliability.md"
WRITTEN, MOVED = ["w0", "w1"], ["m0", "m1", "m2"]
# Stops the script before it lists or reads anything in the data folder, until the test has had its turn.
STEPPED = """
import runpy, sys
def pause(event, args):
    if event in ("open", "os.listdir", "os.scandir") and str(args[0]).startswith(sys.argv[1]):
        print(flush=True)
        sys.stdin.readline()
sys.addaudithook(pause)
runpy.run_path("backup.py")
"""


def pair(number):
    return [message(f"q{number}"), message(f"a{number}", role="assistant")]


@pytest.mark.parametrize("stride", [1, 2, 5])
async def test_a_backup_of_a_busy_gateway_restores_whole(host, tmp_path, stride):
    (tmp_path / "backup.py").write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[1])
    for session_id in WRITTEN + MOVED:
        await host.new(session_id)
    for session_id, number in itertools.product(MOVED, range(5)):
        await host.call("history.append", sessionId=session_id, messages=pair(number))
    await host.call("session.delete", sessionId="m0")
    trashed, acknowledged, writing = {"m0"}, dict.fromkeys(WRITTEN, 0), True

    async def write(session_id):
        while writing:
            await host.call("history.append", sessionId=session_id, messages=pair(acknowledged[session_id]))
            acknowledged[session_id] += 1

    async def move_and_compact():
        for session_id in MOVED:
            await host.call("session.restore" if session_id in trashed else "session.delete", sessionId=session_id)
        trashed.symmetric_difference_update(MOVED)
        for session_id in {*WRITTEN, *MOVED} - trashed:
            await host.call("session.compact", sessionId=session_id)

    backup, pipe = tmp_path / "backup", asyncio.subprocess.PIPE
    async with asyncio.TaskGroup() as group:
        for session_id in WRITTEN:
            group.create_task(write(session_id))
        await until(lambda: min(acknowledged.values()) >= 5)
        expected = acknowledged | dict.fromkeys(MOVED, 5)
        script = await asyncio.create_subprocess_exec(
            sys.executable, "-c", STEPPED, host.data, backup, cwd=tmp_path, stdin=pipe, stdout=pipe
        )
        step = 0
        while await script.stdout.readline():
            if (step := step + 1) % stride == 0 and step <= 15:
                await move_and_compact()
            script.stdin.write(b"\n")
        writing = False
    assert await script.wait() == 0 and step > 15
    verify = await asyncio.create_subprocess_exec(*COMMAND, "verify", "--data", backup)
    assert await verify.wait() == 0

    restored = await Host(shutil.copytree(backup, tmp_path / "restored")).start()
    try:
        assert set(await restored.rows()) == set(expected) - trashed
        assert len((await restored.call("trash.list"))["items"]) == len(trashed)
        for session_id in trashed:
            await restored.call("session.restore", sessionId=session_id)
        for session_id, least in expected.items():
            kept = [item["message"] for item in await restored.history(session_id)]
            assert kept == [one for number in range(max(least, len(kept) // 2)) for one in pair(number)]
            await restored.call("history.append", sessionId=session_id, messages=[message("after")])
    finally:
        await restored.stop()
