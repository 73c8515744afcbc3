import asyncio
import os
import subprocess
import sys
import sysconfig

import pytest


@pytest.fixture
async def spawn(tmp_path):
    """Start Python as a user would: outside the checkout, with `sessiongate` on the PATH."""
    started = []

    async def start(*args, **variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith("SESSIONGATE_")}
        env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), env["PATH"]])
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            sys.executable, *map(str, args), cwd=tmp_path, env=env | variables, **pipes
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
        await asyncio.wait_for(process.communicate(), 30)
