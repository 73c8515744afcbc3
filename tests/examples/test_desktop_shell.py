import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.examples.processes import EXAMPLES, address, call, finish, first_line

SHELL = EXAMPLES / "desktop_shell.py"


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for listed in lists for child in listed.read_text().split()]
    return children + [below for child in children for below in descendants(child)]


def command_line(pid):
    """Empty for a process that has ended, reaped or not."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/cmdline").read_text()
    return ""


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
async def test_a_killed_shell_leaves_no_process_and_loses_no_write(spawn, tmp_path):
    shell = await spawn(SHELL, tmp_path)
    await first_line(shell)
    await call(tmp_path, "session.create", sessionId="s")
    await call(tmp_path, "history.append", sessionId="s", messages=[{"id": "m", "role": "user", "content": "kept"}])
    await call(tmp_path, "session.search", sessionId="s", query="kept")
    await call(tmp_path, "markdown.render", texts=["*kept*"])
    family = descendants(shell.pid)
    running = " ".join(map(command_line, family))
    assert address(tmp_path)["pid"] in family
    assert "projections.sqlite.worker" in running and "gateway.rendering.worker" in running

    shell.kill()
    assert await asyncio.wait_for(shell.stderr.read(), 60) == b""  # It ends when the last of them has.
    assert [command_line(pid) for pid in family] == [""] * len(family)

    await first_line(await spawn(SHELL, tmp_path))
    page = await call(tmp_path, "history.page", sessionId="s")
    assert [item["message"]["id"] for item in page["items"]] == ["m"]


async def test_it_shows_the_link_explains_a_failed_start_and_quits_cleanly(spawn, tmp_path):
    shell = await spawn(SHELL, tmp_path)
    line = await first_line(shell)
    assert "{url}/#token={token} ".format_map(address(tmp_path)) in line

    status, errors = await finish(await spawn(SHELL, tmp_path))
    assert status == 1 and "in use" in errors and "did not start" in errors and "Traceback" not in errors

    assert await finish(shell, b"\n") == (0, "")
