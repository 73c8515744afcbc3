"""Running the real command: through pipes, or on a terminal."""

import asyncio
import json
import os
import subprocess
from contextlib import suppress

import pytest

from tests.support import COMMAND


async def run(data, *args, status=0, input=b"", **env):
    command = [*COMMAND, *args, *(["--data", str(data)] if data else [])]
    done = await asyncio.to_thread(
        subprocess.run, command, input=input, capture_output=True, env=os.environ | env, timeout=60
    )
    done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
    assert done.returncode == status and "Traceback" not in done.err, done.err
    return done


async def run_json(data, *args, **options):
    return json.loads((await run(data, *args, "--json", **options)).stdout)


async def on_terminal(data, *args, columns=80, typed=b""):
    pty = pytest.importorskip("pty")

    def watch():
        ours, theirs = pty.openpty()
        env = os.environ | {"COLUMNS": str(columns), "TERM": "xterm", "PYTHONUTF8": "1"}
        command, seen = [*COMMAND, *args, "--data", str(data)], b""
        with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env):
            os.close(theirs)
            os.write(ours, typed)
            with suppress(OSError):  # How Linux says that the other end has closed.
                while piece := os.read(ours, 65536):
                    seen += piece
        os.close(ours)
        return seen.decode()

    return await asyncio.to_thread(watch)
