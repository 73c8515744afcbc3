"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


def _programs():
    on_path = shutil.which("initdb")
    installed = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True), *filter(None, [on_path])]
    return Path(installed[0]).parent if installed else None


class Cluster:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync", "data")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", f"--options={options}")

    def stop(self):
        """As a crash would: with no checkpoint."""
        self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate")

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self.port}", "--username=postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_cluster():
    if not (programs := _programs()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's initdb was not found")
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(programs, folder)
        cluster.start()
        try:
            yield cluster
        finally:
            if Path(folder, "data", "postmaster.pid").exists():  # A test that fails may leave it stopped.
                cluster.stop()
