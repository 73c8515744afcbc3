"""Running the real command: through pipes, on a terminal, or in this process, which is far quicker."""

import asyncio
import gc
import json
import os
import subprocess
from contextlib import suppress

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from tests.support import COMMAND, TOKEN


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


async def invoke(host, *args, status=0, input=None):
    """Run a command in a thread, against a gateway that is running."""
    env, thresholds = {"SESSIONGATE_URL": host.url, "SESSIONGATE_TOKEN": TOKEN}, gc.get_threshold()
    done = await asyncio.to_thread(CliRunner().invoke, main, args, input, env, catch_exceptions=False)
    gc.set_threshold(*thresholds)
    assert done.exit_code == status, done.output
    return done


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
